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
LABELS_BY_PATH = {"shm": "shunt", "tcp": "shunt, framed TCP", None: "kernel TCP"}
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
    veth = False  # whether a veth pair lies between the ends, in place of loopback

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
        kind = self.label, self.veth, cpus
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


def require_path(path: str, output: str, whose: str) -> None:
    if {word for word in output.split() if word.startswith("path=")} != {f"path={path}"}:
        raise CompareError(f"{whose} connection was not on {path}: {output!r}")


@dataclass(frozen=True)
class Rstream(Benchmark):
    """The system's own rstream or riostream, under `shunt run` or on kernel TCP."""
    size: int
    count: int = 1
    iterations: int = 1
    blocking: bool = False
    path: Optional[str] = "shm"  # None for the kernel's own sockets
    veth: bool = False
    is_mapped: bool = False

    @property
    def label(self) -> str:
        return "riostream" if self.is_mapped else LABELS_BY_PATH[self.path]

    def run(self, machine: Machine, cpus: Cpus, scale: float) -> str:
        rstream = installed("riostream", "rdmacm-utils") if self.is_mapped else machine.rstream
        network, port = machine.network(self.veth), free_port()
        command = [machine.shunt, "run", "--path", self.path, rstream] if self.path else [rstream, "-T", "s"]
        command += ["-p", str(port), "-S", str(self.size), "-T", "b" if self.blocking else "n",
                    "-C", str(scaled(self.count, scale)), "-I", str(scaled(self.iterations, scale))]
        logging = ["env", "SHUNT_LOG=info"] if self.path == "tcp" else []
        output = network.run_pair([*command, "-b", network.address], [*logging, *command, "-s", network.address],
                                  cpus, port)
        if logging:
            require_path("tcp", output, "rstream's")
        return output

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


def bench_row(output: str, **fields: Optional[str]) -> Any:
    """The one row of `shunt bench --json` that has these fields."""
    results = json.JSONDecoder().raw_decode(output, output.index("{"))[0]["results"]
    row, = (row for row in results if all(row[name] == value for name, value in fields.items()))
    return row


def read_bench(output: str, **fields: Optional[str]) -> Measurement:
    # The mean, since that is what UCX gives. A median would leave out the slow round trips.
    try:
        row = bench_row(output, **fields)
        times = row["half_round_trip_ns"]
        percentiles = [times["p50"] * 1e-9, times["p99"] * 1e-9] if times else []
        return Measurement(row["seconds"] / row["messages"], row["cpu"]["ns_per_message"] * 1e-9, *percentiles)
    except (ValueError, LookupError, TypeError, ZeroDivisionError):
        raise CompareError(f"cannot read a row with {fields} from shunt bench: {output!r}") from None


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
        return bench_row(output, path="shm")

    def read(self, output: str) -> Measurement:
        return read_bench(output, path="shm")

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        return self.read(self.run(machine, cpus, scale))


@dataclass(frozen=True)
class TcpBenchRun:
    """One run of `shunt bench` on the tcp path and on kernel TCP, in which the transports take turns."""
    variants: tuple[str, ...]
    test: str
    size: int
    blocking: bool = False
    veth: bool = False

    def run(self, machine: Machine, cpus: Cpus, scale: float) -> str:
        server, client = cpus
        repeats = min(100, max(1, round(2 * scale)))  # each of about 50 ms
        bench = [machine.shunt, "bench"]
        command = [*bench, "--json", "--test", ",".join(f"{variant}-{self.test}" for variant in self.variants),
                   "--path", "tcp", "--blocking" if self.blocking else "--nonblocking", "--cpus", f"{client},{server}",
                   "-S", str(self.size), "--repeats", str(repeats)]
        if not self.veth:
            return run(command)
        address, port = machine.veth.address, free_port()
        return machine.veth.run_against_listener([*bench, "--listen", "-b", address, "-p", str(port)],
                                                 [*command, "-s", address, "-p", str(port)], port)


@dataclass(frozen=True)
class TcpBench:
    """One row of a TcpBenchRun. The rows that a round reads are all of one run."""
    shared: TcpBenchRun
    variant: str = "stream"
    kernel: bool = False

    @property
    def label(self) -> str:
        return "kernel TCP" if self.kernel else "shunt, framed TCP"

    def read(self, output: str) -> Measurement:
        transport, path = ("kernel-tcp", None) if self.kernel else ("shunt-tcp", "tcp")
        return read_bench(output, variant=self.variant, transport=transport, path=path)

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        if self.shared not in machine.shared_runs or self in machine.shared_runs[self.shared][1]:
            machine.shared_runs[self.shared] = self.shared.run(machine, cpus, scale), set()
        output, readers = machine.shared_runs[self.shared]
        readers.add(self)
        return self.read(output)


@dataclass(frozen=True)
class Cci:
    """cci_exchange.c, whose counts are those of rstream."""
    size: int
    count: int = 1
    iterations: int = 1
    label: str = "shunt, CCI"
    path: str = "shm"
    flag: str = ""  # -o for one way; -r or -w for RMA, of which one is counted as a round trip
    veth: bool = False
    under_shunt_run: bool = False

    def read(self, output: str) -> Measurement:
        require_path(self.path, output, "the CCI")
        messages, seconds, cpu_seconds = (
            figure(rf"\b{name}=([\d.]+)", output) for name in ("messages", "seconds", "cpu_seconds"))
        return Measurement(seconds / messages, cpu_seconds / messages)

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        network = machine.network(self.veth)
        command = [*[machine.shunt, "run"] * self.under_shunt_run, machine.cci_exchange, *self.flag.split(),
                   *(["-n", f"/proc/{network.server_pid}/ns/net"] if self.veth else [])]
        if self.path == "tcp":
            command = ["env", "SHUNT_PATH=tcp", f"CCI_CONFIG={machine.cci_tcp_config(network.interface)}", *command,
                       "-t"]
        arguments = self.size, scaled(self.count, scale), scaled(self.iterations, scale), *cpus
        return self.read(run([*network.at_client, *command, *map(str, arguments)]))


@dataclass(frozen=True)
class Ucx(Benchmark):
    """One of ucx_perftest's tests, over shared memory or TCP."""
    test: str
    size: int
    iterations: int
    over_tcp: bool = False
    veth: bool = False

    @property
    def label(self) -> str:
        return "UCX over TCP" if self.over_tcp else "UCX"

    def run(self, machine: Machine, cpus: Cpus, scale: float) -> str:
        network, port = machine.network(self.veth), free_port()
        settings = ["UCX_TLS=tcp", f"UCX_NET_DEVICES={network.interface}"] if self.over_tcp else ["UCX_TLS=sm,self"]
        command = ["env", *settings, machine.ucx_perftest, "-p", str(port)]
        client = command + [network.address, "-t", self.test, "-s", str(self.size),
                            "-n", str(scaled(self.iterations, scale)), "-w", str(self.warm_up(scale)), "-f", "-v"]
        return network.run_pair(command, client, cpus, port)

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
