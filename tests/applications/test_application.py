"""A whole application: wrk, nginx, Flask under gunicorn, and PostgreSQL. wrk compares every answer with the page."""
import pytest

from reporting import reporting
from workloads import application, nginx, wrk
from workloads.host import LOOPBACK
from workloads.traffic import LARGEST_SHARE_ON_TCP

# Fewer than `make compare` has, so that each process is busy enough to move on a loaded machine too.
CONNECTIONS, WORKERS, THREADS = 2, 1, 2
REQUESTS, RUNS_MAX = 3000, 5


def fetch(runner, requests=REQUESTS):
    page = application.expected_page(runner.host)
    return application.on_all_hops(wrk.check(runner, application.URL, CONNECTIONS, page, requests))


def shares_on_tcp(runner):
    """Runs the application once. Gives the share of each hop's bytes that stayed on TCP, by the programs' reports,
    and the share of all the bytes, by the kernel's count."""
    client, web_server, database = (reporting(runner) for _ in range(3))
    with application.database(database), application.gunicorn(web_server, workers=WORKERS, threads=THREADS), \
            nginx.proxy(runner, f"{LOOPBACK}:{application.PORT}", long_connections=False):
        before = runner.host.tcp_bytes()
        traffic = fetch(client)
        shares = {"all": (runner.host.tcp_bytes() - before) / traffic.payload}
    if runner.launcher:
        # gunicorn's report covers both of its hops.
        hops = {"wrk to nginx": (client.on_tcp.total, client.on_shm.total),
                "nginx to gunicorn": (web_server.on_tcp.total - database.on_tcp.total,
                                      web_server.on_shm.total - database.on_shm.total),
                "gunicorn to PostgreSQL": (database.on_tcp.total, database.on_shm.total)}
        shares.update({hop: on_tcp / (on_tcp + on_shm) for hop, (on_tcp, on_shm) in hops.items()})
    return shares


def test_every_hop_moves(runner):
    if not runner.launcher:
        assert shares_on_tcp(runner)["all"] == pytest.approx(1, abs=0.05)
        return
    # A process that a loaded machine slows down may be too quiet to move. Such a run is in doubt, and is repeated.
    runs = []
    for _ in range(RUNS_MAX):
        runs.append(shares_on_tcp(runner))
        if max(runs[-1].values()) < LARGEST_SHARE_ON_TCP:
            return
    pytest.fail(f"the shares of the bytes that stayed on TCP in each run were {runs}")


def test_with_unix_sockets_only_the_first_hop_is_tcp(host):
    with application.servers(host.plain, unix_sockets=True):
        before = host.tcp_bytes()
        traffic = fetch(host.plain, requests=200)
        assert 0.2 < (host.tcp_bytes() - before) / traffic.payload < 0.4
