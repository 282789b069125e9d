"""What is compared, and the targets. A new comparison is one entry here."""
from dataclasses import dataclass, replace
from typing import Callable, Optional

import cliffs
import loads
import programs
from contenders import (Bench, CacheLine, Cci, Contender, KernelCopy, Libfabric, OpenMpi, Perftest, Rstream, TcpBench,
                        TcpBenchRun, Ucx)
from loads import FixedRate
from programs import Amounts, Program, Scenario, SelfTimed, StartUp, Trial
from targets import AtMost, CpuBudget, Faster, Later, Near, Rule, Target, Within
from whole_application import WholeApplication
from workloads.echo import Shape

KIB, MIB = 1 << 10, 1 << 20
SIZES = [1, 8, 64, 256, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB]
TCP_SIZES, TCP_BLOCKING_SIZES, LARGEST_MESSAGE = [64, 4 * KIB, 64 * KIB, MIB], [64, MIB], 64 * KIB
HEADLINE_S, SWEEP_S = 0.15, 0.1  # about how long a run lasts
NEVER_BEHIND, NEVER_SLOWER, NO_TARGET = Faster(1), Faster(0.95), Faster(None)
CPU_BUDGET = CpuBudget(1.1, ratio_if_halved=1.5)
FIXED_RATES, PERCENTS_OF_PEAK = [10, 200, 1000], [10, 25, 50, 80]


@dataclass(frozen=True)
class Unit:
    name: str
    convert: Callable[[float], float]
    field: str = "seconds"  # the field of a Measurement that is compared, and converted for the report


NANOSECONDS = Unit("ns", lambda seconds: seconds * 1e9)
MICROSECONDS = Unit("us", lambda seconds: seconds * 1e6)
MILLISECONDS = Unit("ms", lambda seconds: seconds * 1e3)
MEGABYTES = Unit("MB/s", lambda seconds: 1e-6 / seconds)
CPU_TIME = Unit("us of CPU a request", lambda seconds: seconds * 1e6, "cpu_seconds")
P99 = Unit("ms at the 99th percentile", lambda seconds: seconds * 1e3, "p99")
WAKEUPS = Unit("wake-ups", float, "wakeups")
REQUEST_RATE = Unit("k requests/s", lambda seconds: 1e-3 / seconds)
MESSAGE_RATE = Unit("M msg/s", lambda seconds: 1e-6 / seconds)


def gigabits(size: int) -> Unit:
    return Unit("Gb/s", lambda seconds: size * 8e-9 / seconds)


@dataclass(frozen=True)
class Comparison:
    name: str
    title: str
    unit: Unit
    target: Rule
    ours: Contender
    theirs: Optional[Contender]  # None to compare the p99 of `ours` with its own p50
    one_core: bool = False


def size_name(size: int) -> str:
    return f"{size >> 20} MiB" if size >= MIB else f"{size >> 10} KiB" if size >= KIB else f"{size} B"


def size_word(size: int) -> str:
    return f"{size >> 20}m" if size >= MIB else f"{size >> 10}k" if size >= KIB else str(size)


def messages_in(seconds: float, size: int, fixed_ns: float, cached_ns: float, bulk_ns: float) -> int:
    """How many messages fit in `seconds`. Each costs a fixed time, more for each byte to 4 KiB, and for every byte."""
    return round(seconds * 1e9 / (fixed_ns + cached_ns * min(size, 4 * KIB) + bulk_ns * size))


def stream_latency(size: int) -> tuple[Rstream, Ucx]:
    seconds = HEADLINE_S if size == 64 else SWEEP_S
    # At 1 B, rstream's best column is the run's time in hundredths of a second. This keeps the error near 1%.
    ours = messages_in(0.5 if size == 1 else seconds, size, 65, 0.08, 0.028)
    return (Rstream(size, iterations=ours // 2),
            Ucx("stream_lat", size, iterations=messages_in(seconds, size, 145, 0.1, 0.04) // 2))


def stream_bandwidth(size: int) -> tuple[Rstream, Ucx]:
    seconds = HEADLINE_S if size in (64, MIB) else SWEEP_S
    return (Rstream(size, count=messages_in(seconds, size, 12, 0.02, 0.021) // 2),
            Ucx("stream_bw", size, iterations=messages_in(seconds, size, 48, 0.03, 0.029)))


def latency(name: str, what: str, target: Target, ours: Contender, theirs: Optional[Contender]) -> Comparison:
    return Comparison(name, f"64 B {what}, half a round trip", NANOSECONDS, target, ours, theirs)


def rate(name: str, what: str, target: Target, ours: Contender, theirs: Contender) -> Comparison:
    return Comparison(name, f"64 B {what} rate", MESSAGE_RATE, target, ours, theirs)


def put_bandwidth(test: str, memory: str, target: Target, count: int) -> Comparison:
    return Comparison(test, f"1 MiB put bandwidth, {memory} memory", gigabits(MIB), target,
                      Bench(test, MIB, count=count), UCX_PUT_BANDWIDTH)


def cci_rma(kind: str, flag: str) -> list[Comparison]:
    """Memory is shared in place only under `shunt run`. Otherwise the target serves the access as it polls."""
    linked = Cci(64, iterations=400_000, label=f"shunt, CCI {kind}", flag=flag)
    return [latency(f"cci-{kind}", f"CCI RMA {kind}", Faster(0.9), linked, CCI_LATENCY),
            latency(f"cci-{kind}-run", f"CCI RMA {kind} under shunt run", Faster(0.9),
                    replace(linked, iterations=2_000_000, under_shunt_run=True), CCI_LATENCY)]


def beside_tcp(name: str, title: str, scenario: Scenario, target: Target = NO_TARGET, unit: Unit = REQUEST_RATE,
               one_core: bool = False, stays_on_tcp: bool = False) -> Comparison:
    return Comparison(name, title, unit, target, Program(scenario, stays_on_tcp=stays_on_tcp),
                      Program(scenario, kernel=True), one_core)


def beside_unix_socket(comparison: Comparison, scenario: Scenario) -> Comparison:
    return replace(comparison, name=f"{comparison.name}-unix", target=NO_TARGET,
                   theirs=Program(scenario, kernel=True, transport="Unix socket"))


def self_timed(name: str, title: str, unit: Unit, target: Rule, trial: Trial) -> Comparison:
    return Comparison(name, title, unit, target, SelfTimed(trial), SelfTimed(trial, kernel=True))


def application_rows(name: str, load: str, unit: Unit, target: Target, ours: WholeApplication) -> list[Comparison]:
    title = f"A whole application, {load}"
    return [Comparison(name, title, unit, target, ours, replace(ours, kernel=True)),
            Comparison(f"{name}-unix", title, unit, NO_TARGET, ours, replace(ours, kernel=True, unix_sockets=True))]


def cpu_by_rate(name: str, shape: Shape) -> list[Comparison]:
    rows = [*((f"{rate}", f"{rate} a second", FixedRate(shape, rate)) for rate in FIXED_RATES),
            *((f"{percent}pc", f"{percent}% of peak", FixedRate(shape, share_of_peak=percent / 100))
              for percent in PERCENTS_OF_PEAK)]
    return [Comparison(f"{name}-{word}", title, CPU_TIME, CPU_BUDGET, ours, replace(ours, kernel=True))
            for word, title, ours in rows]


@dataclass(frozen=True)
class TcpPath:
    """Makes the comparisons of shunt's tcp path, on loopback or across a veth pair."""
    veth: bool

    def row(self, name: str, title: str, test: str, size: int, target: Target, ours: Contender,
            theirs: Contender) -> Comparison:
        return Comparison(name + "-veth" * self.veth, title, MICROSECONDS if test == "latency" else gigabits(size),
                          target, ours, theirs)

    def bench(self, variant: str, test: str, size: int, blocking: bool = False, kernel: bool = False) -> TcpBench:
        others = (*["message"] * (size <= LARGEST_MESSAGE), "put", *["get"] * ((test, size) == ("bandwidth", MIB)))
        shared = TcpBenchRun(("stream", *(() if blocking else others)), test, size, blocking, self.veth)
        return TcpBench(shared, variant, kernel)

    def ucx(self, variant: str, test: str, size: int) -> Ucx:
        name = f"ucp_{'am' if variant == 'message' else 'put'}_{'lat' if test == 'latency' else 'bw'}"
        messages = messages_in(SWEEP_S, size, 6000 if test == "latency" else 4000, 0, 0.3)
        return Ucx(name, size, messages // 2 if test == "latency" else messages, over_tcp=True, veth=self.veth)

    def rstream(self, test: str, size: int, blocking: bool) -> Rstream:
        rstream = Rstream(size, blocking=blocking, path="tcp", veth=self.veth)
        if test == "latency":
            return replace(rstream, iterations=messages_in(SWEEP_S, size, 15_000 if blocking else 4000, 0, 0.2) // 2)
        return replace(rstream, count=messages_in(SWEEP_S, size, 800, 0.1, 0.2) // 2)

    def stream(self, test: str, size: int, blocking: bool, aligned: bool) -> Comparison:
        is_headline = not aligned and not blocking and size == (64 if test == "latency" else MIB)
        words = ["tcp", *["aligned"] * aligned, test, *[size_word(size)] * (not is_headline), *["blocking"] * blocking]
        rstream = self.rstream(test, size, blocking)
        sides: tuple[Contender, Contender] = rstream, replace(rstream, path=None)
        if aligned:
            sides = self.bench("stream", test, size, blocking), self.bench("stream", test, size, blocking, kernel=True)
        return self.row("-".join(words), size_name(size) + ", blocking" * blocking, test, size, NEVER_SLOWER, *sides)

    def streams(self, test: str, aligned: bool) -> list[Comparison]:
        return [self.stream(test, size, blocking, aligned)
                for blocking, sizes in ((False, TCP_SIZES), (True, TCP_BLOCKING_SIZES)) for size in sizes]

    def beside_stream(self, variant: str, test: str, size: int, limit: float) -> Comparison:
        return self.row(f"tcp-{variant}-{test}", f"{size_name(size)} {variant}", test, size, Faster(limit),
                        self.bench(variant, test, size), self.bench("stream", test, size, kernel=True))

    def beside_ucx(self, test: str) -> list[Comparison]:
        return [self.row(f"tcp-{variant}-{test}-{size_word(size)}-ucx", f"{size_name(size)} {variant}", test, size,
                         NEVER_BEHIND, self.bench(variant, test, size), self.ucx(variant, test, size))
                for size in TCP_SIZES for variant in ("message", "put") if variant == "put" or size <= LARGEST_MESSAGE]

    def cci_flood(self) -> Comparison:
        ours = Cci(64, count=500_000, path="tcp", flag="-o", veth=self.veth)
        row = self.row("tcp-cci-rate", "64 B, one way", "bandwidth", 64, Faster(10), ours,
                       self.ucx("message", "bandwidth", 64))
        return replace(row, unit=MESSAGE_RATE)

    def tables(self) -> dict[str, list[Comparison]]:
        tables = {
            "stream latency, malloc buffers": self.streams("latency", aligned=False),
            "stream bandwidth, malloc buffers": self.streams("bandwidth", aligned=False),
            "stream latency, page-aligned buffers": self.streams("latency", aligned=True),
            "endpoint latency beside a stream": [self.beside_stream("message", "latency", 64, 0.9)],
            "endpoint latency beside UCX": self.beside_ucx("latency"),
            "stream bandwidth, page-aligned buffers": self.streams("bandwidth", aligned=True),
            "endpoint bandwidth beside a stream": [self.beside_stream("message", "bandwidth", 64, 3),
                                                   self.beside_stream("put", "bandwidth", MIB, 0.9),
                                                   self.beside_stream("get", "bandwidth", MIB, 0.9)],
            "endpoint bandwidth beside UCX": self.beside_ucx("bandwidth"),
            "silent CCI sends": [self.cci_flood()],
        }
        return {f"The tcp path on {'veth' if self.veth else 'loopback'}: {title}": rows
                for title, rows in tables.items()}


CACHE_LINE = CacheLine()
BLOCKING_TCP = Rstream(64, iterations=12_000, blocking=True, path=None)
MESSAGE_LATENCY = Bench("message-latency", 64, iterations=900_000)
MESSAGE_FLOOD = Bench("message-bandwidth", 64, count=4_000_000)
CCI_LATENCY = Cci(64, iterations=900_000)
CCI_FLOOD = Cci(64, count=4_000_000)
UCX_LATENCY = Ucx("ucp_am_lat", 64, iterations=800_000)
UCX_FLOOD = Ucx("ucp_am_bw", 64, iterations=3_000_000)
LIBFABRIC_LATENCY = Libfabric(64, iterations=150_000)
MPI_LATENCY = OpenMpi(64, laps=400_000)
MPI_FLOOD = OpenMpi(64, laps=750_000, flood=True)
# On either of our kinds of memory, the rival is ucx_perftest on the memory that it chooses.
UCX_PUT_LATENCY = Ucx("ucp_put_lat", 64, iterations=800_000)
UCX_PUT_BANDWIDTH = Ucx("ucp_put_bw", MIB, iterations=2000)
PUT_MALLOC_LATENCY = Bench("put-malloc-latency", 64, iterations=40_000)

# A round measures the contenders in the order of their first mention, so those that are compared stay close in time.
INTERFACES = [
    latency("latency-line", "stream", Within(1.5), stream_latency(64)[0], CACHE_LINE),
    latency("latency", "stream", Faster(2), *stream_latency(64)),
    latency("latency-tail", "stream", Within(2), Bench("stream-latency", 64), None),
    rate("rate", "stream message", Faster(5), *stream_bandwidth(64)),
    Comparison("bandwidth", "1 MiB bandwidth", gigabits(MIB), Faster(1.1), *stream_bandwidth(MIB)),
    Comparison("one-core", "64 B latency, both ends blocking on one core", NANOSECONDS, NEVER_BEHIND,
               Rstream(64, iterations=25_000, blocking=True), BLOCKING_TCP, one_core=True),
    Comparison("verbs-one-core", "64 B verbs send, both ends polling on one core", NANOSECONDS, Within(5),
               Perftest("ib_send_lat", 64, 20_000), BLOCKING_TCP, one_core=True),

    latency("message-latency", "endpoint message", Faster(1.4), MESSAGE_LATENCY, UCX_LATENCY),
    latency("message-tail", "endpoint message", Within(2), MESSAGE_LATENCY, None),
    latency("cci-latency", "CCI message", Faster(1.4), CCI_LATENCY, UCX_LATENCY),
    latency("message-latency-libfabric", "endpoint message", NEVER_BEHIND, MESSAGE_LATENCY, LIBFABRIC_LATENCY),
    latency("cci-latency-libfabric", "CCI message", NEVER_BEHIND, CCI_LATENCY, LIBFABRIC_LATENCY),
    latency("message-latency-mpi", "endpoint message", NEVER_BEHIND, MESSAGE_LATENCY, MPI_LATENCY),
    latency("cci-latency-mpi", "CCI message", NEVER_BEHIND, CCI_LATENCY, MPI_LATENCY),
    latency("verbs-send", "verbs send", Faster(0.5), Perftest("ib_send_lat", 64, 300_000), MESSAGE_LATENCY),
    rate("message-rate", "endpoint message", Faster(4), MESSAGE_FLOOD, UCX_FLOOD),
    rate("cci-rate", "CCI message", Faster(4), CCI_FLOOD, UCX_FLOOD),
    rate("message-rate-mpi", "endpoint message", NEVER_BEHIND, MESSAGE_FLOOD, MPI_FLOOD),
    rate("cci-rate-mpi", "CCI message", NEVER_BEHIND, CCI_FLOOD, MPI_FLOOD),

    latency("put-latency", "put, library memory", NEVER_BEHIND,
            Bench("put-latency", 64, iterations=800_000), UCX_PUT_LATENCY),
    latency("put-malloc-latency", "put, malloc memory", NO_TARGET, PUT_MALLOC_LATENCY, UCX_PUT_LATENCY),
    latency("riostream-latency", "mapped write", Faster(0.8), Rstream(64, iterations=500_000, is_mapped=True),
            UCX_PUT_LATENCY),
    latency("verbs-write", "RDMA write", Faster(0.5), Perftest("ib_write_lat", 64, 400_000), UCX_PUT_LATENCY),
    Comparison("verbs-read", "64 B RDMA read", NANOSECONDS, Faster(0.5), Perftest("ib_read_lat", 64, 700_000),
               Ucx("ucp_get", 64, iterations=3_000_000)),
    *cci_rma("write", "-w"),
    *cci_rma("read", "-r"),
    put_bandwidth("put-bandwidth", "library", Faster(2), count=3500),
    put_bandwidth("put-malloc-bandwidth", "malloc", NO_TARGET, count=1000),
    Comparison("riostream-bandwidth", "1 MiB mapped write bandwidth", gigabits(MIB), Faster(2),
               Rstream(MIB, count=3000, is_mapped=True), UCX_PUT_BANDWIDTH),
    Comparison("verbs-bandwidth", "64 KiB RDMA write bandwidth", gigabits(64 * KIB), Faster(2),
               Perftest("ib_write_bw", 64 * KIB, 100_000), KernelCopy(64 * KIB)),
]

# These are reported as tables, with a row for each title.
LATENCY_BY_SIZE = [Comparison(f"latency-{size_word(size)}", size_name(size), NANOSECONDS, NEVER_BEHIND,
                              *stream_latency(size)) for size in SIZES]
BANDWIDTH_BY_SIZE = [Comparison(f"bandwidth-{size_word(size)}", size_name(size), gigabits(size), NEVER_BEHIND,
                                *stream_bandwidth(size)) for size in SIZES]
TCP_TABLES, TCP_VETH_TABLES = TcpPath(veth=False).tables(), TcpPath(veth=True).tables()
TCP, TCP_VETH = ([row for rows in tables.values() for row in rows] for tables in (TCP_TABLES, TCP_VETH_TABLES))
SWEEPS = {"Stream latency by size": LATENCY_BY_SIZE, "Stream bandwidth by size": BANDWIDTH_BY_SIZE, **TCP_TABLES,
          **TCP_VETH_TABLES}

REDIS_1 = beside_tcp("redis-1", "Redis GET, 1 client", programs.redis_get(1, Amounts(600_000, 15_000)), Faster(12))
REDIS_50 = beside_tcp("redis-50", "Redis GET, 50 clients", programs.redis_get(50, Amounts(1_500_000, 80_000)),
                      Faster(12))
REDIS = [REDIS_1, beside_unix_socket(REDIS_1, programs.redis_get_by_unix_socket(1, 30_000)),
         REDIS_50, beside_unix_socket(REDIS_50, programs.redis_get_by_unix_socket(50, 160_000))]

CONTAINERS = [
    beside_tcp("containers", "Redis GET between namespaces, 1 client",
               programs.redis_between_containers(1, Amounts(600_000, 15_000), "-t", "get"), Faster(12)),
    beside_tcp("containers-50", "Redis GET between namespaces, 50 clients",
               programs.redis_between_containers(50, Amounts(1_500_000, 80_000), "-t", "get"), Faster(12)),
    beside_tcp("containers-nat", "Redis GET through NAT, 1 client",
               programs.redis_between_containers(1, Amounts(600_000, 15_000), "-t", "get", through_nat=True),
               Faster(12)),
    beside_tcp("containers-1k", "Redis ECHO of 1 KB between namespaces",
               programs.redis_between_containers(1, Amounts(400_000, 15_000), "echo", "x" * 1000), Faster(15)),
    beside_tcp("containers-reconnect", "Redis between namespaces, a connection each",
               programs.redis_between_containers(1, Amounts(7000, 7000), "-t", "get", "-k", 0), NEVER_SLOWER,
               stays_on_tcp=True),
    beside_tcp("containers-remote", "Redis GET, each end with its own SHUNT_DIR",
               programs.redis_between_containers(1, Amounts(30_000, 30_000), "-t", "get", is_remote=True),
               NEVER_SLOWER, stays_on_tcp=True)]

APPLICATION = [
    *application_rows("application", "at saturation", REQUEST_RATE, Faster(1.25), WholeApplication()),
    *application_rows("application-p99", "at saturation", P99, NO_TARGET, WholeApplication()),
    *application_rows("application-third", "at a third", CPU_TIME, NO_TARGET, WholeApplication(is_saturated=False)),
    *application_rows("application-third-p99", "at a third", P99, NO_TARGET, WholeApplication(is_saturated=False))]
CROWD = beside_tcp("crowd", "pgbench -S, 8 tasks a core", programs.pgbench_oversubscribed(), NEVER_SLOWER)
CROWD_UNIX = replace(beside_unix_socket(CROWD, programs.pgbench_oversubscribed(unix_socket=True)), unit=CPU_TIME,
                     target=Within(1, "times the CPU"))

PROGRAMS = [
    *REDIS,
    *CONTAINERS,
    beside_tcp("redis-one-core", "Redis GET, both on one core", programs.redis_get(1, Amounts(80_000, 45_000)),
               NEVER_SLOWER, one_core=True),
    beside_tcp("redis-reconnect", "Redis GET, a connection each",
               programs.redis_get(1, Amounts(7000, 7000), reconnect=True), NEVER_SLOWER, stays_on_tcp=True),
    CROWD,
    CROWD_UNIX,
    beside_tcp("iperf3", "iperf3, one stream", programs.bulk_transfer, NEVER_SLOWER, unit=gigabits(1)),
    Comparison("start-up", "A program with no sockets", MICROSECONDS, Later(1),
               StartUp(launched=True), StartUp(launched=False), one_core=True),
    beside_tcp("nginx", "nginx as a server", programs.nginx_server, Faster(3)),
    beside_tcp("nginx-cache", "nginx with open_file_cache", programs.nginx_caching, Faster(3)),
    beside_tcp("nginx-proxy", "nginx as a proxy", programs.nginx_proxy),
    beside_tcp("tls", "nginx with TLS", programs.nginx_tls),
    beside_tcp("pgbench", "pgbench -S, 1 client", programs.pgbench_select, Faster(1.5)),
    beside_tcp("memcached", "memcached, 8 connections", programs.memcached_mix, Faster(3)),
    beside_tcp("python-threads", "Python HTTP server, threads", programs.runtime_server("python-threads")),
    beside_tcp("python-asyncio", "Python HTTP server, asyncio", programs.runtime_server("python-asyncio")),
    beside_tcp("node", "Node.js HTTP server", programs.runtime_server("node", warm_up_s=1)),
    beside_tcp("java", "Java HTTP server", programs.runtime_server("java", warm_up_s=4)),
    beside_tcp("mpi", "Open MPI, 64 B, half a round trip", programs.mpi_ping_pong, unit=NANOSECONDS),
    *APPLICATION,
]

CLIFFS = [
    self_timed("batch-reader", "A reader in 20 ms batches, behind 100 MB/s", MEGABYTES, Within(1.1),
               cliffs.batch_reader),
    self_timed("big-write", "A 600 KiB write and its echo", MILLISECONDS, Near(1.1, 1), cliffs.big_write),
    self_timed("fork-exec", "fork and exec with 100 busy sockets", MILLISECONDS, Later(20), cliffs.start_child("fork")),
    self_timed("posix-spawn", "posix_spawn with 100 busy sockets", MILLISECONDS, Later(20),
               cliffs.start_child("spawn")),
]

# These are reported as a table each, with a row for each title.
CPU_BLOCKING = cpu_by_rate("cpu-blocking", loads.BLOCKING)
CPU_EPOLL = cpu_by_rate("cpu-epoll", loads.EPOLL)
CPU_POOL = cpu_by_rate("cpu-pool", loads.POOL)
CPU_PGBENCH = self_timed("cpu-pgbench", "200 a second", CPU_TIME, CPU_BUDGET, loads.pgbench_pool)
CPU_TABLES = {"One connection to a blocking server": CPU_BLOCKING, "One connection to an epoll server": CPU_EPOLL,
              "90 connections, to a process each": CPU_POOL, "pgbench, 90 connections to PostgreSQL": [CPU_PGBENCH]}
CPU_SWEEP = CPU_BLOCKING + CPU_EPOLL + CPU_POOL
REST = self_timed("rest", "Both ends at rest, after a busy spell", WAKEUPS, AtMost(0), loads.rest)
CPU = [*CPU_SWEEP, CPU_PGBENCH, REST]

COMPARISONS = INTERFACES + LATENCY_BY_SIZE + BANDWIDTH_BY_SIZE + TCP + TCP_VETH + PROGRAMS + CLIFFS + CPU
GROUPS = {"interfaces": INTERFACES, "sizes": LATENCY_BY_SIZE + BANDWIDTH_BY_SIZE, "tcp": TCP, "tcp-veth": TCP_VETH,
          "programs": PROGRAMS, "redis": REDIS, "namespaces": CONTAINERS, "whole": APPLICATION,
          "cliffs": CLIFFS, "cpu": CPU, "cpu-blocking": CPU_BLOCKING,
          "cpu-epoll": CPU_EPOLL, "cpu-pool": CPU_POOL,
          "cpu-short": [each for each in CPU_SWEEP if each.name.endswith(("-200", "-25pc", "-80pc"))],
          "targets": [comparison for comparison in COMPARISONS if comparison.target != NO_TARGET]}
