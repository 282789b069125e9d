"""Everyday programs as contenders: each is measured under `shunt run`, and on kernel TCP."""
import contextlib
import math
import os
import pathlib
import shutil
import time
from dataclasses import dataclass, replace
from typing import Callable, Collection, ContextManager, Iterator, Optional

from contenders import Cpus, Measurement, scaled
from machine import Machine
from processes import RUN_LIMIT_S, CompareError, Process, children_cpu_seconds, run
from workloads import containers, iperf3, memcached, mpi, nginx, postgresql, redis, runtimes, wrk
from workloads.host import Runner, Word
from workloads.pages import page
from workloads.traffic import Traffic

PAGE_SIZE = 1000
HTTP_CONNECTIONS = 8
HTTP_SECONDS = 1
# However small the scale, so that most of a connection's bytes come after it has become busy.
FEWEST_REQUESTS = 2000
FEWEST_BYTES = 1 << 28
TASKS_A_CORE = 8


def unused_seconds(statistics: str, cpus: Collection[int]) -> float:
    """From /proc/stat: how long those CPUs have been idle, waiting for a disk, or taken away by a hypervisor."""
    names = {f"cpu{cpu}" for cpu in cpus}
    rows = [row for row in map(str.split, statistics.splitlines()) if row[0] in names]
    return sum(int(row[4]) + int(row[5]) + int(row[8]) for row in rows) / os.sysconf("SC_CLK_TCK")


def busy_clock(cpus: Collection[int]) -> float:
    """Advances by the time that those CPUs work. A process's own clock would miss its children and the kernel's part.

    It is taken from the idle time, which the kernel measures, where the busy time is only sampled at each tick.
    """
    return len(cpus) * time.monotonic() - unused_seconds(pathlib.Path("/proc/stat").read_text(), cpus)


@dataclass(frozen=True)
class Amounts:
    """The work for each side, so that each runs for about a second, and shunt's start on TCP is a small part."""
    shunt: int
    kernel: int


@dataclass(frozen=True)
class Observed:
    traffic: Traffic
    tcp_bytes: int  # what the kernel carried meanwhile
    cpu_seconds: float


@dataclass(frozen=True)
class Ends:
    """How to start the server and the client of one run, and how long the run is to be."""
    server: Runner
    client: Runner
    scale: float
    kernel: bool

    def amount(self, amounts: Amounts) -> int:
        return scaled(amounts.kernel if self.kernel else amounts.shunt, self.scale)

    def requests(self, amounts: Amounts, connections: int = 1) -> int:
        return max(self.amount(amounts), FEWEST_REQUESTS * (1 if self.kernel else connections))

    def observe(self, load: Callable[[], Traffic]) -> Observed:
        host, cpus = self.client.host, {*self.client.cpus, *self.server.cpus}
        tcp_bytes, busy = host.tcp_bytes(), busy_clock(cpus)
        traffic = load()
        cpu_seconds = busy_clock(cpus) - busy if traffic.cpu_seconds is None else traffic.cpu_seconds
        return Observed(traffic, host.tcp_bytes() - tcp_bytes, cpu_seconds)

    def on_both_cpus(self) -> Runner:
        return self.client.on(*self.client.cpus, *self.server.cpus)


def ends_on(machine: Machine, cpus: Cpus, scale: float, kernel: bool) -> Ends:
    runner = machine.host.plain if kernel else machine.host.under_shunt()
    # The client gets the first CPU, since memcaslap takes that one whatever it is given.
    client, server = map(runner.on, cpus)
    return Ends(server, client, scale, kernel)


def side_label(kernel: bool) -> str:
    return "kernel TCP" if kernel else "shunt"


Scenario = Callable[[Ends], Observed]
Trial = Callable[[Ends], Measurement]


@dataclass(frozen=True)
class Program:
    """A scenario as a contender. A run under shunt is an error if its bytes stay on TCP, unless they are meant to."""
    scenario: Scenario
    kernel: bool = False
    stays_on_tcp: bool = False
    transport: Optional[str] = None  # the name in the report, if the scenario uses something other than TCP

    @property
    def label(self) -> str:
        return self.transport or side_label(self.kernel)

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        observed = self.scenario(ends_on(machine, cpus, scale, self.kernel))
        traffic = observed.traffic
        if not (self.kernel or self.stays_on_tcp or traffic.left_tcp(observed.tcp_bytes)):
            raise CompareError(f"under shunt, TCP still carried {observed.tcp_bytes} bytes of {traffic.payload}")
        return Measurement(traffic.seconds / traffic.operations, observed.cpu_seconds / traffic.operations)


@dataclass(frozen=True)
class SelfTimed:
    """A trial times only a part of its run, and so must itself check or report which path its bytes took."""
    trial: Trial
    kernel: bool = False

    @property
    def label(self) -> str:
        return side_label(self.kernel)

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        return self.trial(ends_on(machine, cpus, scale, self.kernel))


@dataclass(frozen=True)
class StartUp:
    """Times a program with no sockets, from its start to its end."""
    launched: bool
    runs: int = 150

    @property
    def label(self) -> str:
        return "shunt run true" if self.launched else "true"

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        launcher = [machine.shunt, "run"] if self.launched else []
        if launcher and "libshunt-preload" not in run([*launcher, "cat", "/proc/self/maps"]):
            raise CompareError("shunt run did not load the preload")
        command, runs = [*launcher, shutil.which("true") or "/bin/true"], scaled(self.runs, scale)
        environment, allowed = dict(os.environ), os.sched_getaffinity(0)
        os.sched_setaffinity(0, {cpus[0]})
        try:
            cpu_start, start = children_cpu_seconds(), time.perf_counter()
            for _ in range(runs):
                if os.waitpid(os.posix_spawn(command[0], command, environment), 0)[1] != 0:
                    raise CompareError(f"{self.label} failed")
            return Measurement((time.perf_counter() - start) / runs, (children_cpu_seconds() - cpu_start) / runs)
        finally:
            os.sched_setaffinity(0, allowed)


def redis_get(clients: int, requests: Amounts, reconnect: bool = False) -> Scenario:
    def scenario(ends: Ends) -> Observed:
        with redis.server(ends.server):
            return ends.observe(lambda: redis.benchmark(ends.client, clients, ends.requests(requests, clients),
                                                        "-t", "get", "-k", 0 if reconnect else 1))
    return scenario


def redis_get_by_unix_socket(clients: int, requests: int) -> Scenario:
    def scenario(ends: Ends) -> Observed:
        count = max(FEWEST_REQUESTS, scaled(requests, ends.scale))
        with redis.unix_server(ends.server):
            observed = ends.observe(lambda: redis.benchmark(ends.client, clients, count, "-s", redis.UNIX_SOCKET,
                                                            "-t", "get"))
        if not observed.traffic.left_tcp(observed.tcp_bytes):
            raise CompareError("redis-benchmark used TCP in place of the Unix socket")
        return observed
    return scenario


@contextlib.contextmanager
def in_containers(ends: Ends, through_nat: bool, is_remote: bool) -> Iterator[tuple[Ends, str]]:
    """Gives each end a network namespace of its own, on one bridge. Also gives the address for the client to use. With
    `is_remote` each end has a SHUNT_DIR of its own, as on two hosts."""
    host = ends.server.host
    folder = containers.new_folder(host)
    clients_folder = containers.new_folder(host) if is_remote else folder
    with containers.router(host) as gateway, containers.container(gateway, containers.SERVER) as server, \
            containers.container(gateway, containers.CLIENT) as client:
        if through_nat:
            containers.publish(gateway)
        yield (replace(ends, server=containers.sharing(replace(ends.server, host=server), folder),
                       client=containers.sharing(replace(ends.client, host=client), clients_folder)),
               containers.SERVICE if through_nat else containers.SERVER)


def redis_between_containers(clients: int, requests: Amounts, *test: Word, through_nat: bool = False,
                             is_remote: bool = False) -> Scenario:
    def scenario(outside: Ends) -> Observed:
        with in_containers(outside, through_nat, is_remote) as (ends, address), redis.server(ends.server):
            return ends.observe(lambda: redis.benchmark(ends.client, clients, ends.requests(requests, clients),
                                                        "-h", address, *test))
    return scenario


def http_load(ends: Ends, server: ContextManager[Process], url: str, warm_up_s: int = 0) -> Observed:
    """wrk runs for whole seconds and not a count, so a run with too few requests is made again for longer."""
    def load(seconds: float) -> Observed:
        return ends.observe(lambda: wrk.load(ends.client, url, HTTP_CONNECTIONS, math.ceil(seconds)))

    with server:
        if warm_up_s:
            load(warm_up_s)
        first = load(HTTP_SECONDS * ends.scale)
        shortfall = FEWEST_REQUESTS * HTTP_CONNECTIONS / first.traffic.operations
        return first if shortfall <= 1 else load(min(shortfall * first.traffic.seconds, RUN_LIMIT_S / 2))


def page_at(ends: Ends, url: str) -> str:
    return f"{url}/{page(ends.server.host, PAGE_SIZE).name}"


def nginx_server(ends: Ends) -> Observed:
    return http_load(ends, nginx.server(ends.server), page_at(ends, nginx.URL))


def nginx_caching(ends: Ends) -> Observed:
    """By default nginx opens, examines and closes the file for each request, which no path can make cheaper."""
    return http_load(ends, nginx.server(ends.server, keeps_files_open=True), page_at(ends, nginx.URL))


def nginx_proxy(ends: Ends) -> Observed:
    """The proxy has a CPU to itself, since it does twice the work of either other program."""
    with nginx.server(ends.client):
        return http_load(ends, nginx.proxy(ends.server), page_at(ends, nginx.PROXY_URL))


def nginx_tls(ends: Ends) -> Observed:
    return http_load(ends, nginx.tls_server(ends.server), page_at(ends, nginx.TLS_URL))


def runtime_server(name: str, warm_up_s: int = 0) -> Scenario:
    """`warm_up_s` gives a just-in-time compiler time to work before the measured run."""
    def scenario(ends: Ends) -> Observed:
        server = runtimes.server(ends.server, name, page(ends.server.host, PAGE_SIZE))
        return http_load(ends, server, runtimes.URL, warm_up_s)
    return scenario


def pgbench_select(ends: Ends) -> Observed:
    transactions = ends.requests(Amounts(shunt=45_000, kernel=10_000))
    with postgresql.server(ends.server):
        return ends.observe(lambda: postgresql.pgbench(ends.client, 1, transactions, "--select-only"))


def pgbench_oversubscribed(unix_socket: bool = False) -> Scenario:
    """Each client is a thread, and has a process of the server's: two tasks, for two cores."""
    def scenario(ends: Ends) -> Observed:
        anywhere, clients = ends.on_both_cpus(), TASKS_A_CORE
        each = ends.requests(Amounts(shunt=10_000, kernel=10_000))
        database = postgresql.unix_database(anywhere.host) if unix_socket else postgresql.DATABASE
        with postgresql.server(anywhere, unix_socket):
            return ends.observe(lambda: postgresql.pgbench(anywhere, clients, each, "--select-only", "--jobs", clients,
                                                           database=database))
    return scenario


def memcached_mix(ends: Ends) -> Observed:
    connections = 8
    operations = ends.requests(Amounts(shunt=600_000, kernel=130_000), connections)
    with memcached.server(ends.server, threads=1):
        return ends.observe(lambda: memcached.load(ends.client, connections, operations, 64))


def bulk_transfer(ends: Ends) -> Observed:
    size = max(FEWEST_BYTES, ends.amount(Amounts(shunt=24 << 30, kernel=3 << 30)))
    with iperf3.server(ends.server):
        return ends.observe(lambda: iperf3.transfer(ends.client, size))


def mpi_ping_pong(ends: Ends) -> Observed:
    laps = ends.requests(Amounts(shunt=120_000, kernel=60_000))
    return ends.observe(lambda: mpi.job(ends.on_both_cpus(), ranks=2, size=64, laps=laps))
