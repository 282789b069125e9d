"""The kinds of target. Each makes one figure from shunt's amount (ours) and the rival's (theirs), and judges it."""
from dataclasses import dataclass
from typing import Optional, Union


@dataclass(frozen=True)
class Faster:
    limit: Optional[float]  # None if the figure is only reported
    name = "times as fast"

    @property
    def demand(self) -> str:
        return f"{self.limit:g}"

    def figure(self, ours: float, theirs: float) -> float:
        return theirs / ours

    def is_met(self, figure: float) -> bool:
        return self.limit is None or figure >= self.limit


@dataclass(frozen=True)
class Within:
    limit: float
    name: str = "times as long"

    @property
    def demand(self) -> str:
        return f"within {self.limit:g}"

    def figure(self, ours: float, theirs: float) -> float:
        return ours / theirs

    def is_met(self, figure: float) -> bool:
        return figure <= self.limit


@dataclass(frozen=True)
class Later:
    limit: float
    name = "ms later"

    @property
    def demand(self) -> str:
        return f"under {self.limit:g}"

    def figure(self, ours: float, theirs: float) -> float:
        return (ours - theirs) * 1e3

    def is_met(self, figure: float) -> bool:
        return figure < self.limit


@dataclass(frozen=True)
class AtMost:
    """A limit on shunt's own count, whatever the rival's is."""
    limit: float
    name = "under shunt"

    @property
    def demand(self) -> str:
        return f"at most {self.limit:g}"

    def figure(self, ours: float, theirs: float) -> float:
        return ours

    def is_met(self, figure: float) -> bool:
        return figure <= self.limit


Target = Union[Faster, Within, Later, AtMost]


@dataclass(frozen=True)
class Near:
    """Within a ratio of the rival's time, or a delay, whichever allows more."""
    ratio: float
    milliseconds: float

    def given(self, their_seconds: float) -> Target:
        is_ratio_wider = (self.ratio - 1) * their_seconds * 1e3 >= self.milliseconds
        return Within(self.ratio) if is_ratio_wider else Later(self.milliseconds)


@dataclass(frozen=True)
class CpuBudget:
    """A ratio to the rival's CPU time, with a larger one where the latency is at least halved."""
    ratio: float
    ratio_if_halved: float

    def given(self, our_latency: float, their_latency: float) -> Target:
        return Within(self.ratio_if_halved if our_latency <= their_latency / 2 else self.ratio, "times the CPU")


Rule = Union[Target, Near, CpuBudget]  # the last two choose their target by what was measured
