"""The kinds of target. Each makes one figure of two times, ours and theirs, and judges it."""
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
    name = "times as long"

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


Target = Union[Faster, Within, Later]
