"""Everyday programs as contenders: each is measured under `shunt run`, and on kernel TCP."""
import math
import os
import shutil
import time
from dataclasses import dataclass
from typing import Callable, ContextManager

from contenders import scaled
from machine import Machine
from processes import RUN_LIMIT_S, CompareError, Process, run
from workloads import iperf3, memcached, mpi, nginx, postgresql, redis, runtimes, wrk
from workloads.host import Runner
from workloads.pages import page
from workloads.traffic import Traffic

PAGE_SIZE = 1000
HTTP_CONNECTIONS = 8
HTTP_SECONDS = 2
# However small the scale, so that most of a connection's bytes come after it has become busy.
FEWEST_REQUESTS = 2000
FEWEST_BYTES = 1 << 28
TASKS_A_CORE = 8


@dataclass(frozen=True)
class Ends:
    server: Runner
    client: Runner
    scale: float
    must_leave_tcp: bool

    def requests(self, count: int, connections: int = 1) -> int:
        return max(scaled(count, self.scale), FEWEST_REQUESTS * connections)

    def prove(self, load: Callable[[], Traffic]) -> Traffic:
        """Runs the load, and has the kernel confirm that its bytes left TCP where they should."""
        before = self.client.host.tcp_bytes()
        traffic = load()
        on_tcp = self.client.host.tcp_bytes() - before
        if self.must_leave_tcp and not traffic.left_tcp(on_tcp):
            raise CompareError(f"under shunt, TCP still carried {on_tcp} bytes of {traffic.payload}")
        return traffic

    def on_both_cpus(self) -> Runner:
        return self.client.on(*self.client.cpus, *self.server.cpus)


Scenario = Callable[[Ends], Traffic]


@dataclass(frozen=True)
class Program:
    scenario: Scenario
    kernel: bool = False
    stays_on_tcp: bool = False

    @property
    def label(self) -> str:
        return "kernel TCP" if self.kernel else "shunt"

    def measure(self, machine: Machine, cpus: tuple[int, int], scale: float) -> float:
        runner = machine.host.plain if self.kernel else machine.host.under_shunt()
        # The client gets the first CPU, since memcaslap takes that one whatever it is given.
        client, server = map(runner.on, cpus)
        traffic = self.scenario(Ends(server, client, scale, must_leave_tcp=not (self.kernel or self.stays_on_tcp)))
        return traffic.seconds / traffic.operations


@dataclass(frozen=True)
class StartUp:
    """A program with no sockets, from its start to its end."""
    launched: bool
    runs: int = 300

    @property
    def label(self) -> str:
        return "shunt run true" if self.launched else "true"

    def measure(self, machine: Machine, cpus: tuple[int, int], scale: float) -> float:
        launcher = [machine.shunt, "run"] if self.launched else []
        if launcher and "libshunt-preload" not in run([*launcher, "cat", "/proc/self/maps"]):
            raise CompareError("shunt run did not load the preload")
        command, runs = [*launcher, shutil.which("true") or "/bin/true"], scaled(self.runs, scale)
        environment, allowed = dict(os.environ), os.sched_getaffinity(0)
        os.sched_setaffinity(0, {cpus[0]})
        try:
            start = time.perf_counter()
            for _ in range(runs):
                if os.waitpid(os.posix_spawn(command[0], command, environment), 0)[1] != 0:
                    raise CompareError(f"{self.label} failed")
            return (time.perf_counter() - start) / runs
        finally:
            os.sched_setaffinity(0, allowed)


def redis_get(clients: int, requests: int, reconnect: bool = False) -> Scenario:
    def scenario(ends: Ends) -> Traffic:
        with redis.server(ends.server):
            return ends.prove(lambda: redis.benchmark(ends.client, clients, ends.requests(requests, clients),
                                                      "-t", "get", "-k", 0 if reconnect else 1))
    return scenario


def http_load(ends: Ends, server: ContextManager[Process], url: str, warm_up_s: int = 1) -> Traffic:
    """wrk runs for a time and not a count, so the warm-up also shows how long the fewest requests take."""
    with server:
        warm_up = wrk.load(ends.client, url, HTTP_CONNECTIONS, warm_up_s)
        shortest_s = FEWEST_REQUESTS * HTTP_CONNECTIONS * warm_up.seconds / warm_up.operations
        seconds = math.ceil(max(HTTP_SECONDS * ends.scale, min(shortest_s, RUN_LIMIT_S / 2)))
        return ends.prove(lambda: wrk.load(ends.client, url, HTTP_CONNECTIONS, seconds))


def page_at(ends: Ends, url: str) -> str:
    return f"{url}/{page(ends.server.host, PAGE_SIZE).name}"


def nginx_server(ends: Ends) -> Traffic:
    return http_load(ends, nginx.server(ends.server), page_at(ends, nginx.URL))


def nginx_proxy(ends: Ends) -> Traffic:
    """The proxy has a CPU to itself, since it does twice the work of either other program."""
    with nginx.server(ends.client):
        return http_load(ends, nginx.proxy(ends.server), page_at(ends, nginx.PROXY_URL))


def nginx_tls(ends: Ends) -> Traffic:
    return http_load(ends, nginx.tls_server(ends.server), page_at(ends, nginx.TLS_URL))


def runtime_server(name: str, warm_up_s: int = 1) -> Scenario:
    """A longer warm-up is for a just-in-time compiler."""
    def scenario(ends: Ends) -> Traffic:
        server = runtimes.server(ends.server, name, page(ends.server.host, PAGE_SIZE))
        return http_load(ends, server, runtimes.URL, warm_up_s)
    return scenario


def pgbench_select(ends: Ends) -> Traffic:
    with postgresql.server(ends.server):
        return ends.prove(lambda: postgresql.pgbench(ends.client, 1, ends.requests(20_000), "--select-only"))


def pgbench_crowd(ends: Ends) -> Traffic:
    """Each client is a thread, and has a process of the server's: two tasks, for two cores."""
    anywhere, clients = ends.on_both_cpus(), TASKS_A_CORE
    with postgresql.server(anywhere):
        return ends.prove(lambda: postgresql.pgbench(anywhere, clients, ends.requests(5000), "--select-only",
                                                     "--jobs", clients))


def memcached_mix(ends: Ends) -> Traffic:
    connections = 8
    with memcached.server(ends.server, threads=1):
        return ends.prove(lambda: memcached.load(ends.client, connections, ends.requests(120_000, connections), 64))


def bulk_transfer(ends: Ends) -> Traffic:
    with iperf3.server(ends.server):
        return ends.prove(lambda: iperf3.transfer(ends.client, max(FEWEST_BYTES, scaled(4 << 30, ends.scale))))


def mpi_ping_pong(ends: Ends) -> Traffic:
    return ends.prove(lambda: mpi.job(ends.on_both_cpus(), ranks=2, size=64, laps=ends.requests(80_000)))
