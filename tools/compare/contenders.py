"""The benchmarks that are compared: how each is started, and how its output is read."""
import csv
import json
import statistics
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Optional, Protocol

from machine import Machine, installed
from processes import CompareError, children_cpu_seconds, free_port, run, run_pair
from workloads import mpi
from workloads.traffic import figure

LOOPBACK = "127.0.0.1"
EMPTY_RUNS = 3
SHORTEST_RUN_FOR_CPU_S = 0.04  # in a shorter one, the start's own variation hides the cost of the work

Cpus = tuple[int, int]


@dataclass(frozen=True)
class Measurement:
    """One run, in seconds for each message or request. In a latency test a message takes half a round trip."""
    seconds: float
    cpu_seconds: Optional[float] = None  # of both ends together
    p50: Optional[float] = None
    p99: Optional[float] = None
    share_on_tcp: Optional[float] = None  # of the bytes, where either path would do
    wakeups: Optional[int] = None  # of both ends together, in the whole run


class Contender(Protocol):
    """Contenders that are equal are measured once a round, however many comparisons have them."""

    @property
    def label(self) -> str:
        """The contender's name in the report."""

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        """Makes one run, with the ends on `cpus` and the counts multiplied by `scale`."""


class Benchmark(ABC):
    """Another project's program, which prints its time but not its use of the CPU."""

    @property
    @abstractmethod
    def label(self) -> str:
        """The benchmark's name in the report. Benchmarks of one name must cost the same CPU time to start."""

    @abstractmethod
    def run(self, machine: Machine, cpus: Cpus, scale: float) -> str:
        """Runs the server and the client, and gives the client's output."""

    @abstractmethod
    def messages(self, scale: float) -> int:
        """How many messages a run sends, with its warm-up."""

    @abstractmethod
    def seconds_per_message(self, output: str, scale: float) -> float:
        """Reads the client's output."""

    def run_for_cpu(self, machine: Machine, cpus: Cpus, scale: float) -> tuple[str, float]:
        before = children_cpu_seconds()
        output = self.run(machine, cpus, scale)
        return output, children_cpu_seconds() - before

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        """Starting can cost more than the work, so the CPU time of a run with next to no messages is taken off."""
        kind = self.label, cpus
        if kind not in machine.start_up_cpu:
            machine.start_up_cpu[kind] = statistics.median(
                self.run_for_cpu(machine, cpus, 0)[1] for _ in range(EMPTY_RUNS))
        output, cpu_seconds = self.run_for_cpu(machine, cpus, scale)
        seconds, messages = self.seconds_per_message(output, scale), self.messages(scale)
        working = cpu_seconds - machine.start_up_cpu[kind]
        is_known = working > 0 and seconds * messages >= SHORTEST_RUN_FOR_CPU_S
        return Measurement(seconds, working / messages if is_known else None)


def scaled(count: int, scale: float) -> int:
    return 1 if count == 1 else max(2, round(count * scale))


@dataclass(frozen=True)
class Rstream(Benchmark):
    """The system's own rstream, under `shunt run` or on kernel TCP."""
    size: int
    count: int = 1
    iterations: int = 1
    blocking: bool = False
    path: Optional[str] = "shm"  # None for the kernel's own sockets

    @property
    def label(self) -> str:
        return {"shm": "shunt", "tcp": "shunt, framed TCP", None: "kernel TCP"}[self.path]

    def run(self, machine: Machine, cpus: Cpus, scale: float) -> str:
        rstream, port = machine.rstream, free_port()
        command = [machine.shunt, "run", "--path", self.path, rstream] if self.path else [rstream, "-T", "s"]
        command += ["-p", str(port), "-S", str(self.size), "-T", "b" if self.blocking else "n",
                    "-C", str(scaled(self.count, scale)), "-I", str(scaled(self.iterations, scale))]
        return run_pair((command + ["-b", LOOPBACK], command + ["-s", LOOPBACK]), cpus, port)

    def messages(self, scale: float) -> int:
        return 2 * scaled(self.count, scale) * scaled(self.iterations, scale)

    def seconds_per_message(self, output: str, scale: float) -> float:
        try:
            row = next(line for line in output.splitlines() if line.startswith("custom"))
            seconds, gigabits, microseconds = (float(word.rstrip("s")) for word in row.split()[-3:])
        except (StopIteration, ValueError):
            raise CompareError(f"cannot read rstream's output: {output!r}") from None
        # All three columns have two decimals, so the largest number has the most digits.
        largest = max(seconds, gigabits, microseconds)
        if not 0 < largest < float("inf"):
            raise CompareError(f"rstream's run was too short to time: {row!r}")
        if largest == gigabits:
            return self.size * 8e-9 / gigabits
        if largest == microseconds:
            return microseconds * 1e-6
        return seconds / self.messages(scale)


@dataclass(frozen=True)
class Bench:
    """One of the tests of `shunt bench`, over shared memory. Given no counts, it runs for about 50 ms."""
    test: str
    size: int
    count: int = 1
    iterations: int = 1
    label: str = "shunt"

    def run(self, machine: Machine, cpus: Cpus, scale: float) -> str:
        server, client = cpus
        counts = ["-C", str(scaled(self.count, scale)), "-I", str(scaled(self.iterations, scale))]
        return run([machine.shunt, "bench", "--json", "--test", self.test, "--path", "shm", "--nonblocking",
                    "--cpus", f"{client},{server}", "-S", str(self.size), "--repeats", "1",
                    *(counts if self.count * self.iterations > 1 else [])])

    @staticmethod
    def row(output: str) -> Any:
        """A stream test has rows for the kernel's transports too."""
        results = json.JSONDecoder().raw_decode(output, output.index("{"))[0]["results"]
        row, = (row for row in results if row["path"] == "shm")
        return row

    def read(self, output: str) -> Measurement:
        # The mean, since that is what UCX gives. A median would leave out the slow round trips.
        try:
            row = self.row(output)
            times = row["half_round_trip_ns"]
            percentiles = [times["p50"] * 1e-9, times["p99"] * 1e-9] if times else []
            return Measurement(row["seconds"] / row["messages"], row["cpu"]["ns_per_message"] * 1e-9, *percentiles)
        except (ValueError, LookupError, TypeError, ZeroDivisionError):
            raise CompareError(f"cannot read the output of shunt bench: {output!r}") from None

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        return self.read(self.run(machine, cpus, scale))


@dataclass(frozen=True)
class Cci:
    """cci_exchange.c, whose counts are those of rstream."""
    size: int
    count: int = 1
    iterations: int = 1
    label: str = "shunt, CCI"

    def read(self, output: str) -> Measurement:
        if "path=shm" not in output.split():
            raise CompareError(f"the CCI connection was not on shm: {output!r}")
        messages, seconds, cpu_seconds = (
            figure(rf"\b{name}=([\d.]+)", output) for name in ("messages", "seconds", "cpu_seconds"))
        return Measurement(seconds / messages, cpu_seconds / messages)

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        arguments = self.size, scaled(self.count, scale), scaled(self.iterations, scale), *cpus
        return self.read(run([machine.cci_exchange, *map(str, arguments)]))


@dataclass(frozen=True)
class Ucx(Benchmark):
    """One of ucx_perftest's tests, over shared memory."""
    test: str
    size: int
    iterations: int

    @property
    def label(self) -> str:
        return "UCX"

    def run(self, machine: Machine, cpus: Cpus, scale: float) -> str:
        port = free_port()
        command = ["env", "UCX_TLS=sm,self", machine.ucx_perftest, "-p", str(port)]
        client = command + [LOOPBACK, "-t", self.test, "-s", str(self.size), "-n", str(scaled(self.iterations, scale)),
                            "-w", str(self.warm_up(scale)), "-f", "-v"]
        return run_pair((command, client), cpus, port)

    def warm_up(self, scale: float) -> int:
        return min(10_000, scaled(self.iterations, scale) // 10 + 1)

    def messages(self, scale: float) -> int:
        return (scaled(self.iterations, scale) + self.warm_up(scale)) * (2 if self.test.endswith("_lat") else 1)

    def seconds_per_message(self, output: str, scale: float) -> float:
        # The rate has the most digits, and unlike the bandwidth (whose MB is 2^20 bytes) no unit to mistake.
        # In a latency test it counts half round trips.
        try:
            rows = list(csv.DictReader(output[output.index("iterations,"):].splitlines()))
            return 1 / float([row["overall_mr"] for row in rows if row["iterations"].strip().isdigit()][-1])
        except (ValueError, LookupError, TypeError, ZeroDivisionError):
            raise CompareError(f"cannot read ucx_perftest's output: {output!r}") from None


@dataclass(frozen=True)
class Perftest(Benchmark):
    """One of perftest's programs, on the software device."""
    program: str
    size: int
    iterations: int

    @property
    def label(self) -> str:
        return f"{self.program} on shunt0"

    def run(self, machine: Machine, cpus: Cpus, scale: float) -> str:
        port = free_port()
        command = [machine.shunt, "run", "--path", "shm", "--verbs", installed(self.program, "perftest"), "-F",
                   "-p", str(port), "-s", str(self.size), "-n", str(self.posts(scale))]
        if self.program.endswith("_bw"):
            command += ["--report_gbits", "--noPeak"]
        return run_pair((command, command + [LOOPBACK]), cpus, port)

    def posts(self, scale: float) -> int:
        return max(5, scaled(self.iterations, scale))

    def messages(self, scale: float) -> int:
        return self.posts(scale) * (2 if self.program in ("ib_send_lat", "ib_write_lat") else 1)

    def seconds_per_message(self, output: str, scale: float) -> float:
        try:
            row = next(words for words in map(str.split, output.splitlines()) if words[:1] == [str(self.size)])
            return self.size * 8e-9 / float(row[3]) if self.program.endswith("_bw") else float(row[5]) * 1e-6
        except (StopIteration, ValueError, IndexError, ZeroDivisionError):
            raise CompareError(f"cannot read {self.program}'s output: {output!r}") from None


@dataclass(frozen=True)
class Libfabric(Benchmark):
    """fi_pingpong, on the shm provider."""
    size: int
    iterations: int

    @property
    def label(self) -> str:
        return "libfabric shm"

    def run(self, machine: Machine, cpus: Cpus, scale: float) -> str:
        port = free_port()
        command = ["env", "FI_PROVIDER=shm", machine.fi_pingpong, "-p", "shm", "-e", "rdm", "-S", str(self.size),
                   "-I", str(scaled(self.iterations, scale))]
        return run_pair((command + ["-B", str(port)], command + ["-P", str(port), LOOPBACK]), cpus, port)

    def messages(self, scale: float) -> int:
        return 2 * scaled(self.iterations, scale)

    def seconds_per_message(self, output: str, scale: float) -> float:
        # Every column has two decimals. Of these two, the larger has more digits. An MB is 10^6 bytes.
        try:
            row = output[output.index("Mxfers/sec"):].splitlines()[1].split()
            megabytes, microseconds = float(row[-3]), float(row[-2])
            seconds = self.size * 1e-6 / megabytes if megabytes >= microseconds else microseconds * 1e-6
        except (ValueError, IndexError, ZeroDivisionError):
            seconds = 0
        if not seconds > 0:
            raise CompareError(f"cannot read fi_pingpong's output: {output!r}")
        return seconds


@dataclass(frozen=True)
class OpenMpi:
    """Two ranks on Open MPI's own shared memory, without shunt."""
    size: int
    laps: int
    flood: bool = False
    label: str = "Open MPI shared memory"

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        traffic = mpi.job(machine.host.plain.on(*cpus), 2, self.size, scaled(self.laps, scale), mpi.SHARED_MEMORY,
                          self.flood)
        assert traffic.cpu_seconds is not None
        return Measurement(traffic.seconds / traffic.operations, traffic.cpu_seconds / traffic.operations)


def machine_limit(machine: Machine, cpus: Cpus, name: str, count: int) -> float:
    return figure(rf"^{name} ([\d.]+)", run([machine.limits, *map(str, cpus), name, str(count)]))


@dataclass(frozen=True)
class CacheLine:
    """How long a cache line takes from one of the two CPUs to the other."""
    trips: int = 700_000
    label: str = "a cache line"

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        return Measurement(machine_limit(machine, cpus, "line_ns", scaled(self.trips, scale)) * 1e-9)


@dataclass(frozen=True)
class KernelCopy:
    """The machine's rate for process_vm_readv of 1 MiB, as the time that it takes for this many bytes."""
    size: int
    copies: int = 2000
    label: str = "process_vm_readv"

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        return Measurement(self.size * 8e-9 / machine_limit(machine, cpus, "cma_gbps", scaled(self.copies, scale)))
