"""A whole application: wrk, nginx, Flask under gunicorn, PostgreSQL and Redis. wrk checks every answer."""
import contextlib

import pytest

from reporting import reporting
from workloads import application, redis
from workloads.traffic import LARGEST_SHARE_ON_TCP

# A process moves only above a rate of calls, and this application falls below it when other tests take the cores.
pytestmark = pytest.mark.alone

# Fewer than `make compare` has, so that each process is busy enough to move on a loaded machine too.
CONNECTIONS, WORKERS, THREADS = 2, 1, 2
REQUESTS, RUNS_MAX = 3000, 5


def shares_on_tcp(stack):
    """Runs the application once. Gives the share of each hop's bytes that stayed on TCP, by the programs' reports,
    and the share of all the bytes, by the kernel's count."""
    client, web_server, database, cache = map(reporting, (stack.client, stack.web_server, stack.database, stack.cache))
    stack = application.Stack(client, stack.proxy, web_server, database, cache)
    with application.servers(stack, workers=WORKERS, threads=THREADS):
        before = stack.tcp_bytes()
        traffic = stack.check(CONNECTIONS, REQUESTS)
        shares = {"all": (stack.tcp_bytes() - before) / traffic.payload}
        assert int(redis.cli(cache.host.plain, "get", f"views:{application.PRODUCT}")) >= REQUESTS
    if client.launcher:
        hops = {name: (end.on_tcp.total, end.on_shm.total) for name, end in
                (("wrk to nginx", client), ("gunicorn to PostgreSQL", database), ("gunicorn to Redis", cache))}
        # gunicorn's report covers all three of its hops.
        hops["nginx to gunicorn"] = (web_server.on_tcp.total - database.on_tcp.total - cache.on_tcp.total,
                                     web_server.on_shm.total - database.on_shm.total - cache.on_shm.total)
        shares.update({hop: on_tcp / (on_tcp + on_shm) for hop, (on_tcp, on_shm) in hops.items()})
    return shares


@pytest.mark.parametrize("has_containers", [False, True], ids=["one-host", "containers"])
def test_every_hop_moves(runner, has_containers):
    with (application.in_containers(runner) if has_containers
          else contextlib.nullcontext(application.on_one_host(runner))) as stack:
        if not runner.launcher:
            assert shares_on_tcp(stack)["all"] == pytest.approx(1, abs=0.05)
            return
        # A process that a loaded machine slows down may be too quiet to move. Such a run is in doubt, and is repeated.
        runs = []
        for _ in range(RUNS_MAX):
            runs.append(shares_on_tcp(stack))
            if max(runs[-1].values()) < LARGEST_SHARE_ON_TCP:
                return
    pytest.fail(f"the shares of the bytes that stayed on TCP in each run were {runs}")


def test_with_unix_sockets_only_the_first_hop_is_tcp(host):
    stack = application.on_one_host(host.plain)
    with application.servers(stack, unix_sockets=True):
        before = stack.tcp_bytes()
        traffic = stack.check(CONNECTIONS, 200)
        assert 0.2 < (stack.tcp_bytes() - before) / traffic.payload < 0.4
