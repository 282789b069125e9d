"""Which runs a round needs, and what the runs say of each comparison."""
import statistics
from dataclasses import dataclass
from typing import Optional

from comparisons import Comparison
from contenders import Contender, Measurement
from loads import FixedRate
from targets import CpuBudget, Near, Rule, Target

# A side that falls behind its schedule serves requests in batches, which costs less CPU than the rate that was asked.
LEAST_SHARE_OF_THEIR_RATE = 0.9


@dataclass(frozen=True)
class Turn:
    """A contender with its placement on the CPUs. Each turn is measured once in every round."""
    contender: Contender
    one_core: bool = False


Runs = dict[Turn, list[Measurement]]


def turns_of(comparisons: list[Comparison]) -> dict[Turn, str]:
    """The turns that a round needs, each once and in order, with the name of the first comparison that has it."""
    turns: dict[Turn, str] = {}
    for comparison in comparisons:
        for contender in filter(None, (comparison.ours, comparison.theirs)):
            turns.setdefault(Turn(contender, comparison.one_core), comparison.name)
    return turns


@dataclass(frozen=True)
class Side:
    """All the runs of one of a comparison's two contenders."""
    label: str
    runs: list[Measurement]  # one for each round
    field: str = "seconds"  # the field of each run that is compared

    @property
    def by_round(self) -> list[float]:
        return [getattr(run, self.field) for run in self.runs]

    @property
    def best(self) -> float:
        return min(self.by_round)

    @property
    def median(self) -> float:
        return statistics.median(self.by_round)

    @property
    def rate(self) -> float:
        return 1 / statistics.median(run.seconds for run in self.runs)

    @property
    def latency(self) -> Optional[float]:
        return median_of([run.p50 for run in self.runs if run.p50 is not None])

    @property
    def share_on_tcp(self) -> Optional[float]:
        return median_of([run.share_on_tcp for run in self.runs if run.share_on_tcp is not None])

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
    target: Target
    best: float  # the target's figure from the best run of each side, which is only reported
    median: float  # the target's figure from the median run of each side, which is judged

    @property
    def fell_behind(self) -> bool:
        is_paced = isinstance(self.comparison.ours, FixedRate)
        return is_paced and self.ours.rate < LEAST_SHARE_OF_THEIR_RATE * self.theirs.rate

    @property
    def met(self) -> bool:
        return self.target.is_met(self.median) and not self.fell_behind


def target_of(rule: Rule, ours: Side, theirs: Side) -> Target:
    if isinstance(rule, Near):
        return rule.given(theirs.median)
    if isinstance(rule, CpuBudget):
        assert ours.latency is not None and theirs.latency is not None
        return rule.given(ours.latency, theirs.latency)
    return rule


def judge_tail(comparison: Comparison, runs: list[Measurement]) -> Result:
    """A p99 is compared only with the p50 of its own run. The best run is the one with the lowest p99."""
    pairs = [(run.p99, run.p50) for run in runs if run.p99 and run.p50]
    tail = Side(f"{comparison.ours.label}, p99", [Measurement(p99) for p99, _ in pairs])
    middle = Side(f"{comparison.ours.label}, p50", [Measurement(p50) for _, p50 in pairs])
    target = target_of(comparison.target, tail, middle)
    return Result(comparison, tail, middle, target, target.figure(*min(pairs)),
                  statistics.median(target.figure(*pair) for pair in pairs))


def judge(comparison: Comparison, runs: Runs) -> Result:
    def side(contender: Contender) -> Side:
        return Side(contender.label, runs[Turn(contender, comparison.one_core)], comparison.unit.field)

    ours = side(comparison.ours)
    if comparison.theirs is None:
        return judge_tail(comparison, ours.runs)
    theirs = side(comparison.theirs)
    target = target_of(comparison.target, ours, theirs)
    return Result(comparison, ours, theirs, target, target.figure(ours.best, theirs.best),
                  target.figure(ours.median, theirs.median))
