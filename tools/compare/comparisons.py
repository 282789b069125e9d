"""What is compared, and the targets. A new comparison is one entry here."""
from dataclasses import dataclass
from typing import Callable, Optional

from contenders import Bench, Contender, KernelCopy, Perftest, Rstream, Ucx

MIB = 1 << 20


@dataclass(frozen=True)
class Unit:
    name: str
    from_seconds: Callable[[float], float]  # given the seconds that one message takes


NANOSECONDS = Unit("ns", lambda seconds: seconds * 1e9)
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


# On either of our kinds of memory, the rival is ucx_perftest on the memory that it chooses.
def put_latency(test: str, memory: str, target: Optional[float]) -> Comparison:
    return Comparison(test, f"64 B put, {memory} memory, half a round trip", NANOSECONDS, target=target,
                      ours=Bench(test, size=64, iterations=500_000),
                      theirs=Ucx("ucp_put_lat", size=64, iterations=500_000))


def put_bandwidth(test: str, memory: str, target: Optional[float]) -> Comparison:
    return Comparison(test, f"1 MiB put bandwidth, {memory} memory", gigabits(MIB), target=target,
                      ours=Bench(test, size=MIB, count=3000),
                      theirs=Ucx("ucp_put_bw", size=MIB, iterations=6000))


COMPARISONS = [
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
