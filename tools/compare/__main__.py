"""Measures stock programs under `shunt run`, and `shunt bench`, beside their peers and TCP, and checks the targets.

A virtual machine's cores move nearer and further apart, which changes shared-memory times severalfold. So the
contenders take turns, and the median run of each is judged. The best run is shown beside it.
Exits 1 if a target is missed, 2 if it cannot measure.
"""
import argparse
import contextlib
import json
import pathlib
import signal
import sys
import time

import report
from comparisons import CACHE_LINE, COMPARISONS, GROUPS, Comparison
from contenders import Libfabric, OpenMpi, Ucx
from machine import Machine
from processes import CompareError, run
from results import Runs, Turn, judge, turns_of

ROUNDS = 9


def parse_arguments() -> argparse.Namespace:
    names = [*GROUPS, *(comparison.name for comparison in COMPARISONS)]
    parser = argparse.ArgumentParser(prog="tools/compare", description=__doc__)
    parser.add_argument("--build", type=pathlib.Path, default="build", help="the build folder (default: build)")
    parser.add_argument("--only", metavar="LIST", type=lambda text: text.split(","), default=names,
                        help=f"the groups or comparisons to make, from {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help=f"turns for each contender (default: {ROUNDS})")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the length of each run (default: 1)")
    parser.add_argument("--json", metavar="FILE", type=argparse.FileType("w"), help="also write every run to FILE")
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


def measure(machine: Machine, turns: dict[Turn, str], rounds: int, scale: float) -> Runs:
    """Every other round goes backwards, so that no contender always follows the same one."""
    runs: Runs = {turn: [] for turn in turns}
    for number in range(rounds):
        start = time.monotonic()
        for turn in reversed(turns) if number % 2 else turns:
            cpus = (machine.cpus[0], machine.cpus[0]) if turn.one_core else machine.cpus
            try:
                runs[turn].append(turn.contender.measure(machine, cpus, scale))
            except CompareError as error:
                raise CompareError(f"{turns[turn]}, {turn.contender.label}: {error}") from None
        print(f"Round {number + 1} of {rounds} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return runs


def versions(machine: Machine, chosen: list[Comparison]) -> list[str]:
    peers = {type(comparison.theirs) for comparison in chosen}
    return [run([machine.shunt, "--version"]).strip(),
            *([f"UCX {machine.ucx_version}"] if Ucx in peers else []),
            *([f"libfabric {machine.libfabric_version}"] if Libfabric in peers else []),
            *([f"Open MPI {machine.open_mpi_version}"] if OpenMpi in peers else [])]


def compare(machine: Machine, chosen: list[Comparison], rounds: int, scale: float) -> report.Report:
    turns, line = turns_of(chosen), Turn(CACHE_LINE)
    if not all(comparison.one_core for comparison in chosen):
        if machine.cpus[0] == machine.cpus[1]:
            possible = ",".join(comparison.name for comparison in COMPARISONS if comparison.one_core)
            raise CompareError(f"only one CPU is allowed here, so only '--only {possible}' can be measured")
        turns = {line: "the machine", **turns}
    programs = versions(machine, chosen)
    runs = measure(machine, turns, rounds, scale)
    return report.Report(programs, rounds, scale, machine.cpus, [each.seconds for each in runs.get(line, [])],
                         [judge(comparison, runs) for comparison in chosen])


def main() -> int:
    arguments = parse_arguments()
    # As an exception, so that the programs under way are ended too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.closing(Machine(arguments.build)) as machine:
            outcome = compare(machine, choose(arguments.only), arguments.rounds, arguments.scale)
    except CompareError as error:
        print(f"compare: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    if outcome.rounds < ROUNDS or outcome.scale < 1:
        print(f"This is a short run. Only {ROUNDS} or more rounds at full scale show whether a target is met.")
    report.show(outcome)
    if arguments.json:
        with arguments.json as file:
            print(json.dumps(report.document(outcome), indent=1), file=file)
    return 0 if all(result.met for result in outcome.results) else 1


if __name__ == "__main__":
    sys.exit(main())
