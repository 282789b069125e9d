"""Which runs a round needs, and what the runs say of each comparison."""
import statistics
from dataclasses import dataclass
from typing import Optional

from comparisons import Comparison
from contenders import Contender, Measurement


@dataclass(frozen=True)
class Turn:
    contender: Contender
    one_core: bool = False


Runs = dict[Turn, list[Measurement]]


def turns_of(comparisons: list[Comparison]) -> dict[Turn, str]:
    """Each once, in order, with the name of the first comparison that has it."""
    turns: dict[Turn, str] = {}
    for comparison in comparisons:
        for contender in filter(None, (comparison.ours, comparison.theirs)):
            turns.setdefault(Turn(contender, comparison.one_core), comparison.name)
    return turns


@dataclass(frozen=True)
class Side:
    label: str
    runs: list[Measurement]  # one for each round

    @property
    def best(self) -> float:
        return min(run.seconds for run in self.runs)

    @property
    def median(self) -> float:
        return statistics.median(run.seconds for run in self.runs)

    @property
    def cpu_seconds(self) -> Optional[float]:
        return median_of([run.cpu_seconds for run in self.runs if run.cpu_seconds is not None])

    @property
    def cores(self) -> Optional[float]:
        return median_of([run.cpu_seconds / run.seconds for run in self.runs if run.cpu_seconds is not None])


def median_of(values: list[float]) -> Optional[float]:
    return statistics.median(values) if values else None


@dataclass(frozen=True)
class Result:
    comparison: Comparison
    ours: Side
    theirs: Side
    best: float  # the target's figure, which is judged
    median: float

    @property
    def met(self) -> bool:
        return self.comparison.target.is_met(self.best)


def judge_tail(comparison: Comparison, runs: list[Measurement]) -> Result:
    """A p99 is set only beside the p50 of its own run. The best run is the one with the lowest p99."""
    pairs = [(run.p99, run.p50) for run in runs if run.p99 and run.p50]
    label, figure = comparison.ours.label, comparison.target.figure
    return Result(comparison, Side(f"{label}, p99", [Measurement(p99) for p99, _ in pairs]),
                  Side(f"{label}, p50", [Measurement(p50) for _, p50 in pairs]),
                  figure(*min(pairs)), statistics.median(figure(*pair) for pair in pairs))


def judge(comparison: Comparison, runs: Runs) -> Result:
    def side(contender: Contender) -> Side:
        return Side(contender.label, runs[Turn(contender, comparison.one_core)])

    ours, figure = side(comparison.ours), comparison.target.figure
    if comparison.theirs is None:
        return judge_tail(comparison, ours.runs)
    theirs = side(comparison.theirs)
    return Result(comparison, ours, theirs, figure(ours.best, theirs.best), figure(ours.median, theirs.median))
