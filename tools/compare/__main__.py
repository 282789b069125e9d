"""Measures stock programs under `shunt run`, and `shunt bench`, beside UCX and kernel TCP, and checks the targets.

A virtual machine's cores move nearer and further apart, which changes shared-memory times severalfold. So the
contenders take turns, and the best run of each is compared. Exits 1 if a target is missed, 2 if it cannot measure.
"""
import argparse
import contextlib
import pathlib
import signal
import statistics
import sys
from dataclasses import dataclass, field

from comparisons import COMPARISONS, GROUPS, Comparison
from contenders import Contender, Ucx
from machine import Machine
from processes import CompareError, run

ROUNDS = 9


@dataclass
class Result:
    comparison: Comparison
    ours: list[float] = field(default_factory=list)  # seconds a message, in each round
    theirs: list[float] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return min(self.theirs) / min(self.ours)

    @property
    def delay(self) -> float:
        return min(self.ours) - min(self.theirs)

    @property
    def met(self) -> bool:
        if self.comparison.allowed_delay is not None:
            return self.delay < self.comparison.allowed_delay
        return self.comparison.target is None or self.ratio >= self.comparison.target


def parse_arguments() -> argparse.Namespace:
    names = [*GROUPS, *(comparison.name for comparison in COMPARISONS)]
    parser = argparse.ArgumentParser(prog="tools/compare", description=__doc__)
    parser.add_argument("--build", type=pathlib.Path, default="build", help="the build folder (default: build)")
    parser.add_argument("--only", metavar="LIST", type=lambda text: text.split(","), default=names,
                        help=f"the groups or comparisons to make, from {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help=f"turns for each contender (default: {ROUNDS})")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the length of each run (default: 1)")
    arguments = parser.parse_args()
    for name in arguments.only:
        if name not in names:
            parser.error(f"--only {name!r} is not valid: choose from {', '.join(names)}")
    if arguments.rounds < 1 or not 0 < arguments.scale <= 100:
        parser.error("--rounds must be at least 1, and --scale above 0 and at most 100")
    return arguments


def choose(names: list[str]) -> list[Comparison]:
    wanted = set(names) | {comparison.name for name in names for comparison in GROUPS.get(name, [])}
    return [comparison for comparison in COMPARISONS if comparison.name in wanted]


def measure(machine: Machine, comparison: Comparison, contender: Contender, scale: float) -> float:
    cpus = (machine.cpus[0], machine.cpus[0]) if comparison.one_core else machine.cpus
    try:
        return contender.measure(machine, cpus, scale)
    except CompareError as error:
        raise CompareError(f"{comparison.name}, {contender.label}: {error}") from None


def measure_round(machine: Machine, results: list[Result], number: int, scale: float) -> None:
    for result in results:
        turns = [(result.comparison.ours, result.ours), (result.comparison.theirs, result.theirs)]
        for contender, times in reversed(turns) if number % 2 else turns:
            times.append(measure(machine, result.comparison, contender, scale))


def print_result(result: Result) -> None:
    comparison, unit = result.comparison, result.comparison.unit
    print(f"\n{f'{comparison.title} ({unit.name})':<52}{'best':>10}{'median':>10}")
    for contender, times in (comparison.ours, result.ours), (comparison.theirs, result.theirs):
        best, median = unit.from_seconds(min(times)), unit.from_seconds(statistics.median(times))
        print(f"  {contender.label:<50}{best:>10.1f}{median:>10.1f}")
    ours, theirs = statistics.median(result.ours), statistics.median(result.theirs)
    outcome = "met" if result.met else "MISSED"
    if comparison.allowed_delay is None:
        judgement = "no target" if comparison.target is None else f"target {comparison.target}: {outcome}"
        verdict, best, median = f"times as fast ({judgement})", result.ratio, theirs / ours
    else:
        verdict = f"ms later (target under {comparison.allowed_delay * 1e3:g}: {outcome})"
        best, median = result.delay * 1e3, (ours - theirs) * 1e3
    print(f"  {verdict:<50}{best:>10.2f}{median:>10.2f}")


def compare(machine: Machine, chosen: list[Comparison], rounds: int, scale: float) -> bool:
    two_cores = not all(comparison.one_core for comparison in chosen)
    if two_cores and machine.cpus[0] == machine.cpus[1]:
        possible = ",".join(comparison.name for comparison in COMPARISONS if comparison.one_core)
        raise CompareError(f"only one CPU is allowed here, so only '--only {possible}' can be measured")
    versions = [run([machine.shunt, "--version"]).strip()]
    if any(isinstance(comparison.theirs, Ucx) for comparison in chosen):
        versions.append(f"UCX {machine.ucx_version}")
    results = [Result(comparison) for comparison in chosen]
    line_ns = []
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", file=sys.stderr)
        if two_cores:
            line_ns.append(machine.measure_line_ns())
        measure_round(machine, results, number, scale)
    print(f"{', '.join(versions)}; rounds: {rounds}")
    if rounds < ROUNDS or scale < 1:
        print(f"This is a short run. Only {ROUNDS} or more rounds at full scale show whether a target is met.")
    if line_ns:
        print(f"A cache line from CPU {machine.cpus[0]} to CPU {machine.cpus[1]}: best {min(line_ns):.0f} ns, "
              f"median {statistics.median(line_ns):.0f} ns, worst {max(line_ns):.0f} ns")
    for result in results:
        print_result(result)
    return all(result.met for result in results)


def main() -> int:
    arguments = parse_arguments()
    # As an exception, so that the programs under way are ended too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.closing(Machine(arguments.build)) as machine:
            return 0 if compare(machine, choose(arguments.only), arguments.rounds, arguments.scale) else 1
    except CompareError as error:
        print(f"compare: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
