"""The results, as tables and as JSON."""
import statistics
from dataclasses import dataclass
from typing import Optional

from comparisons import CPU_TABLES, SWEEPS, Unit
from contenders import Cpus
from results import Result, Side


@dataclass(frozen=True)
class Report:
    versions: list[str]
    rounds: int
    scale: float
    cpus: Cpus
    line_seconds: list[float]  # in each round; none if only one core was used
    results: list[Result]


def number(value: Optional[float]) -> str:
    """Formats a value with at least three significant digits, for values down to 0.1."""
    if not value:
        return "" if value is None else "0"
    return f"{value:.{3 if value < 1 else 2 if value < 10 else 1 if value < 1000 else 0}f}"


def cost(side: Side) -> tuple[str, str]:
    if side.cpu_seconds is None:
        return "", ""
    return number(side.cpu_seconds * 1e9), f"{side.cores:.1f}"


def speeds(side: Side, unit: Unit) -> tuple[str, str]:
    return number(unit.convert(side.median)), number(unit.convert(side.best))


def verdict(result: Result) -> str:
    if result.target.limit is None:
        return "no target"
    outcome = "met" if result.met else "MISSED, fell behind" if result.fell_behind else "MISSED"
    return f"target {result.target.demand}: {outcome}"


def print_row(first: str, *cells: str) -> None:
    print((f"{first:<56}" + "".join(f" {cell:>9}" for cell in cells)).rstrip())


def print_result(result: Result) -> None:
    comparison = result.comparison
    print()
    print_row(f"{comparison.title} ({comparison.unit.name})", "median", "best", "CPU ns", "cores")
    for side in result.ours, result.theirs:
        print_row(f"  {side.label}", *speeds(side, comparison.unit), *cost(side))
    print_row(f"  {result.target.name} ({verdict(result)})", f"{result.median:.2f}", f"{result.best:.2f}")
    if result.ours.share_on_tcp is not None:
        print_row("  share of the bytes that TCP carried under shunt", f"{result.ours.share_on_tcp:.0%}")


def print_sweep(title: str, results: list[Result]) -> None:
    first = results[0]
    width = max(9, *(len(result.comparison.title) for result in results))
    row = f"{{:>{width}}}" + " {:>17} {:>17} {:>13} {:>17} {:>9}  {}"
    print(f"\n{title} ({first.comparison.unit.name}): the median, and the best in brackets")
    print(row.format("size", first.ours.label, first.theirs.label, first.target.name, "CPU ns", "cores", "").rstrip())
    for result in results:
        sides = result.ours, result.theirs
        print(row.format(result.comparison.title,
                         *("{} ({})".format(*speeds(side, result.comparison.unit)) for side in sides),
                         f"{result.median:.2f} ({result.best:.2f})",
                         *(f"{ours or '-'} / {theirs or '-'}" for ours, theirs in zip(*map(cost, sides))),
                         verdict(result)))


def print_cpu_table(title: str, results: list[Result]) -> None:
    row = "{:>14} {:>9} {:>15} {:>6} {:>17} {:>7}  {}"
    print(f"\n{title}: the medians for a request, as {results[0].ours.label} / {results[0].theirs.label}")
    print(row.format("load", "a second", "CPU us", "times", "latency us", "on TCP", "").rstrip())
    for result in results:
        sides = result.ours, result.theirs
        # The share is relative to that of the run on kernel TCP, since a run may know its payload only roughly.
        on_tcp = max(0.0, result.ours.share_on_tcp or 0) / (result.theirs.share_on_tcp or 1)
        print(row.format(result.comparison.title, f"{result.ours.rate:.0f}",
                         " / ".join(number(side.median * 1e6) for side in sides), f"{result.median:.2f}",
                         " / ".join(number(side.latency and side.latency * 1e6) for side in sides),
                         f"{on_tcp:.0%}", verdict(result)))


def show(report: Report) -> None:
    print(f"{', '.join(report.versions)}; rounds: {report.rounds}")
    if report.line_seconds:
        line_ns = [seconds * 1e9 for seconds in report.line_seconds]
        print(f"A cache line from CPU {report.cpus[0]} to CPU {report.cpus[1]}: "
              f"median {statistics.median(line_ns):.0f} ns, best {min(line_ns):.0f} ns, worst {max(line_ns):.0f} ns")
    print("CPU ns: what both ends use for a message, a request or a byte of iperf3. Cores: how many that keeps busy.")
    tables = {**SWEEPS, **CPU_TABLES}
    for result in report.results:
        if not any(result.comparison in table for table in tables.values()):
            print_result(result)
    for title, table in tables.items():
        results = [result for result in report.results if result.comparison in table]
        if results:
            (print_sweep if title in SWEEPS else print_cpu_table)(title, results)
    missed = [result.comparison.name for result in report.results if not result.met]
    if missed:
        print(f"\nTo measure again what was missed: --only {','.join(missed)}")


def side_document(side: Side, unit: Unit) -> dict[str, object]:
    return {"label": side.label, "median": unit.convert(side.median), "best": unit.convert(side.best),
            "cpu_ns": side.cpu_seconds and side.cpu_seconds * 1e9, "cores": side.cores,
            "by_round": list(map(unit.convert, side.by_round)),
            **({} if side.share_on_tcp is None else
               {"rate": side.rate, "latency_ns": side.latency and side.latency * 1e9,
                "share_on_tcp": side.share_on_tcp})}


def result_document(result: Result) -> dict[str, object]:
    comparison, target = result.comparison, result.target
    return {"name": comparison.name, "title": comparison.title, "unit": comparison.unit.name,
            "ours": side_document(result.ours, comparison.unit),
            "theirs": side_document(result.theirs, comparison.unit),
            "figure": target.name, "median": result.median, "best": result.best, "judged": "median",
            "target": target.limit, "met": None if target.limit is None else result.met}


def medians_document(result: Result) -> dict[str, object]:
    """The few numbers that a table of results needs, for scripts."""
    unit = result.comparison.unit
    return {"value": result.median, "figure": result.target.name, "ours": unit.convert(result.ours.median),
            "theirs": unit.convert(result.theirs.median), "unit": unit.name, "beside": result.theirs.label}


def document(report: Report) -> dict[str, object]:
    return {"format": "shunt-compare", "version": 1, "programs": report.versions, "rounds": report.rounds,
            "scale": report.scale, "cpus": report.cpus, "line_ns": [seconds * 1e9 for seconds in report.line_seconds],
            "medians": {result.comparison.name: medians_document(result) for result in report.results},
            "results": [result_document(result) for result in report.results]}
