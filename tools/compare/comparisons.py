"""What is compared, and the targets. A new comparison is one entry here."""
from dataclasses import dataclass
from typing import Callable, Optional

import programs
from contenders import Bench, Contender, KernelCopy, Perftest, Rstream, Ucx
from programs import Program, Scenario, StartUp

MIB = 1 << 20
NEVER_SLOWER = 0.95


@dataclass(frozen=True)
class Unit:
    name: str
    from_seconds: Callable[[float], float]  # given the seconds that one message takes


NANOSECONDS = Unit("ns", lambda seconds: seconds * 1e9)
MICROSECONDS = Unit("us", lambda seconds: seconds * 1e6)
REQUEST_RATE = Unit("k requests/s", lambda seconds: 1e-3 / seconds)
MESSAGE_RATE = Unit("M msg/s", lambda seconds: 1e-6 / seconds)


def gigabits(size: int) -> Unit:
    return Unit("Gb/s", lambda seconds: size * 8e-9 / seconds)


@dataclass(frozen=True)
class Comparison:
    name: str
    title: str
    unit: Unit
    ours: Contender
    theirs: Contender
    target: Optional[float]  # how many times as fast ours should be; None if it is only reported
    one_core: bool = False
    allowed_delay: Optional[float] = None  # a target that is a difference: ours may take under so many seconds more


# On either of our kinds of memory, the rival is ucx_perftest on the memory that it chooses.
def put_latency(test: str, memory: str, target: Optional[float]) -> Comparison:
    return Comparison(test, f"64 B put, {memory} memory, half a round trip", NANOSECONDS, target=target,
                      ours=Bench(test, size=64, iterations=500_000),
                      theirs=Ucx("ucp_put_lat", size=64, iterations=500_000))


def put_bandwidth(test: str, memory: str, target: Optional[float]) -> Comparison:
    return Comparison(test, f"1 MiB put bandwidth, {memory} memory", gigabits(MIB), target=target,
                      ours=Bench(test, size=MIB, count=3000),
                      theirs=Ucx("ucp_put_bw", size=MIB, iterations=6000))


def beside_tcp(name: str, title: str, scenario: Scenario, target: Optional[float] = None, unit: Unit = REQUEST_RATE,
               one_core: bool = False, stays_on_tcp: bool = False) -> Comparison:
    return Comparison(name, title, unit, target=target, one_core=one_core,
                      ours=Program(scenario, stays_on_tcp=stays_on_tcp), theirs=Program(scenario, kernel=True))


INTERFACES = [
    Comparison("latency", "64 B latency, half a round trip", NANOSECONDS, target=1.5,
               ours=Rstream(size=64, iterations=1_000_000),
               theirs=Ucx("stream_lat", size=64, iterations=1_000_000)),
    Comparison("rate", "64 B message rate", MESSAGE_RATE, target=2.0,
               ours=Rstream(size=64, count=3_000_000),
               theirs=Ucx("stream_bw", size=64, iterations=6_000_000)),
    Comparison("bandwidth", "1 MiB bandwidth", gigabits(MIB), target=0.9,
               ours=Rstream(size=MIB, count=3000),
               theirs=Ucx("stream_bw", size=MIB, iterations=6000)),
    Comparison("one-core", "64 B latency, both ends blocking on one core", NANOSECONDS, target=1.0, one_core=True,
               ours=Rstream(size=64, iterations=50_000, blocking=True),
               theirs=Rstream(size=64, iterations=50_000, blocking=True, kernel=True)),
    Comparison("message-latency", "64 B endpoint message, half a round trip", NANOSECONDS, target=1.2,
               ours=Bench("message-latency", size=64, iterations=1_000_000),
               theirs=Ucx("ucp_am_lat", size=64, iterations=1_000_000)),
    Comparison("message-rate", "64 B endpoint message rate", MESSAGE_RATE, target=2.0,
               ours=Bench("message-bandwidth", size=64, count=3_000_000),
               theirs=Ucx("ucp_am_bw", size=64, iterations=6_000_000)),
    put_latency("put-latency", "library", target=1.0),
    put_latency("put-malloc-latency", "malloc", target=None),
    put_bandwidth("put-bandwidth", "library", target=1.5),
    put_bandwidth("put-malloc-bandwidth", "malloc", target=None),
    Comparison("verbs-send", "64 B verbs send, half a round trip", NANOSECONDS, target=0.5,
               ours=Perftest("ib_send_lat", size=64, iterations=500_000),
               theirs=Bench("message-latency", size=64, iterations=1_000_000)),
    Comparison("verbs-bandwidth", "64 KiB RDMA write bandwidth", gigabits(64 << 10), target=0.8,
               ours=Perftest("ib_write_bw", size=64 << 10, iterations=50_000),
               theirs=KernelCopy(64 << 10)),
    Comparison("verbs-write", "64 B RDMA write, half a round trip", NANOSECONDS, target=None,
               ours=Perftest("ib_write_lat", size=64, iterations=100_000),
               theirs=Bench("put-malloc-latency", size=64, iterations=100_000)),
    Comparison("verbs-read", "64 B RDMA read", NANOSECONDS, target=None,
               ours=Perftest("ib_read_lat", size=64, iterations=100_000),
               theirs=Bench("put-malloc-latency", size=64, iterations=100_000)),
]

PROGRAMS = [
    beside_tcp("redis-1", "Redis GET, 1 client", programs.redis_get(1, 50_000), target=6.0),
    beside_tcp("redis-50", "Redis GET, 50 clients", programs.redis_get(50, 250_000), target=6.0),
    beside_tcp("redis-one-core", "Redis GET, both on one core", programs.redis_get(1, 50_000), NEVER_SLOWER,
               one_core=True),
    beside_tcp("redis-reconnect", "Redis GET, a connection each", programs.redis_get(1, 10_000, reconnect=True),
               NEVER_SLOWER, stays_on_tcp=True),
    beside_tcp("crowd", "pgbench -S, 8 tasks a core", programs.pgbench_crowd, NEVER_SLOWER),
    beside_tcp("iperf3", "iperf3, one stream", programs.bulk_transfer, NEVER_SLOWER, unit=gigabits(1)),
    Comparison("start-up", "A program with no sockets", MICROSECONDS, target=None, allowed_delay=1e-3, one_core=True,
               ours=StartUp(launched=True), theirs=StartUp(launched=False)),
    beside_tcp("nginx", "nginx as a server", programs.nginx_server),
    beside_tcp("nginx-proxy", "nginx as a proxy", programs.nginx_proxy),
    beside_tcp("tls", "nginx with TLS", programs.nginx_tls),
    beside_tcp("pgbench", "pgbench -S, 1 client", programs.pgbench_select),
    beside_tcp("memcached", "memcached, 8 connections", programs.memcached_mix),
    beside_tcp("python-threads", "Python HTTP server, threads", programs.runtime_server("python-threads")),
    beside_tcp("python-asyncio", "Python HTTP server, asyncio", programs.runtime_server("python-asyncio")),
    beside_tcp("node", "Node.js HTTP server", programs.runtime_server("node")),
    beside_tcp("java", "Java HTTP server", programs.runtime_server("java", warm_up_s=4)),
    beside_tcp("mpi", "Open MPI, 64 B, half a round trip", programs.mpi_ping_pong, unit=NANOSECONDS),
]

COMPARISONS = INTERFACES + PROGRAMS
GROUPS = {"interfaces": INTERFACES, "programs": PROGRAMS}
