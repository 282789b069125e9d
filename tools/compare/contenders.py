"""The programs that are compared: how each is started, and how its output is read."""
import csv
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

from machine import Machine
from processes import CompareError, free_port, run, run_pair

LOOPBACK = "127.0.0.1"


class Contender(Protocol):
    @property
    def label(self) -> str:
        """Its name in the report."""

    def measure(self, machine: Machine, cpus: tuple[int, int], scale: float) -> float:
        """The seconds for one message or request, with the ends on those CPUs and the counts multiplied by `scale`."""


class Benchmark(ABC):
    """A contender that times itself, and prints the result."""

    @abstractmethod
    def run(self, machine: Machine, cpus: tuple[int, int], scale: float) -> str:
        """Runs the server and the client, for the output."""

    @abstractmethod
    def seconds_per_message(self, output: str, scale: float) -> float:
        """Reads the client's output. In a latency test a message takes half a round trip."""

    def measure(self, machine: Machine, cpus: tuple[int, int], scale: float) -> float:
        return self.seconds_per_message(self.run(machine, cpus, scale), scale)


def scaled(count: int, scale: float) -> int:
    return 1 if count == 1 else max(2, round(count * scale))


@dataclass(frozen=True)
class Rstream(Benchmark):
    """The system's own rstream, under `shunt run` or on kernel TCP."""
    size: int
    count: int = 1
    iterations: int = 1
    blocking: bool = False
    kernel: bool = False

    @property
    def label(self) -> str:
        return "kernel TCP" if self.kernel else "shunt"

    def run(self, machine: Machine, cpus: tuple[int, int], scale: float) -> str:
        rstream, port = machine.rstream, free_port()
        command = [rstream, "-T", "s"] if self.kernel else [machine.shunt, "run", "--path", "shm", rstream]
        command += ["-p", str(port), "-S", str(self.size), "-T", "b" if self.blocking else "n",
                    "-C", str(scaled(self.count, scale)), "-I", str(scaled(self.iterations, scale))]
        return run_pair((command + ["-b", LOOPBACK], command + ["-s", LOOPBACK]), cpus, port)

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
        return seconds / (2 * scaled(self.count, scale) * scaled(self.iterations, scale))


@dataclass(frozen=True)
class Bench(Benchmark):
    """One of the tests of `shunt bench`, over shared memory."""
    test: str
    size: int
    count: int = 1
    iterations: int = 1

    @property
    def label(self) -> str:
        return "shunt"

    def run(self, machine: Machine, cpus: tuple[int, int], scale: float) -> str:
        server, client = cpus
        return run([machine.shunt, "bench", "--json", "--test", self.test, "--path", "shm", "--nonblocking",
                    "--cpus", f"{client},{server}", "-S", str(self.size),
                    "-C", str(scaled(self.count, scale)), "-I", str(scaled(self.iterations, scale))])

    def seconds_per_message(self, output: str, scale: float) -> float:
        # The mean, since that is what UCX gives. A median would leave out the slow round trips.
        try:
            row, = json.JSONDecoder().raw_decode(output, output.index("{"))[0]["results"]
            return float(row["seconds"] / row["messages"])
        except (ValueError, LookupError, TypeError, ZeroDivisionError):
            raise CompareError(f"cannot read the output of shunt bench: {output!r}") from None


@dataclass(frozen=True)
class Ucx(Benchmark):
    """One of ucx_perftest's tests, over shared memory."""
    test: str
    size: int
    iterations: int

    @property
    def label(self) -> str:
        return "UCX"

    def run(self, machine: Machine, cpus: tuple[int, int], scale: float) -> str:
        port = free_port()
        command = ["env", "UCX_TLS=sm,self", machine.ucx_perftest, "-p", str(port)]
        iterations = scaled(self.iterations, scale)
        client = command + [LOOPBACK, "-t", self.test, "-s", str(self.size), "-n", str(iterations),
                            "-w", str(min(10_000, iterations // 10 + 1)), "-f", "-v"]
        return run_pair((command, client), cpus, port)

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

    def run(self, machine: Machine, cpus: tuple[int, int], scale: float) -> str:
        port = free_port()
        command = [machine.shunt, "run", "--path", "shm", "--verbs", machine.perftest(self.program), "-F",
                   "-p", str(port), "-s", str(self.size), "-n", str(max(5, scaled(self.iterations, scale)))]
        if self.program.endswith("_bw"):
            command += ["--report_gbits", "--noPeak"]
        return run_pair((command, command + [LOOPBACK]), cpus, port)

    def seconds_per_message(self, output: str, scale: float) -> float:
        try:
            row = next(words for words in map(str.split, output.splitlines()) if words[:1] == [str(self.size)])
            return self.size * 8e-9 / float(row[3]) if self.program.endswith("_bw") else float(row[5]) * 1e-6
        except (StopIteration, ValueError, IndexError, ZeroDivisionError):
            raise CompareError(f"cannot read {self.program}'s output: {output!r}") from None


@dataclass(frozen=True)
class KernelCopy(Benchmark):
    """The machine's rate for process_vm_readv, as the time that it takes for this many bytes."""
    size: int

    @property
    def label(self) -> str:
        return "process_vm_readv"

    def run(self, machine: Machine, cpus: tuple[int, int], scale: float) -> str:
        return run([machine.limits, *map(str, cpus)])

    def seconds_per_message(self, output: str, scale: float) -> float:
        try:
            return self.size * 8e-9 / float(dict(line.split() for line in output.splitlines())["cma_gbps"])
        except (KeyError, ValueError):
            raise CompareError(f"process_vm_readv could not be measured here: {output!r}") from None
