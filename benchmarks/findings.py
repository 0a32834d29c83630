"""A measured figure beside its target."""

import operator
from dataclasses import dataclass
from typing import Literal

COMPARISONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True)
class Finding:
    what: str
    figure: float
    unit: str
    comparison: Literal["at least", "at most", "under"] | None = None  # None: only reported
    bound: float = 0

    @property
    def target(self) -> str:
        return f"{self.comparison} {self.bound:,g}" if self.comparison else ""

    @property
    def verdict(self) -> str:
        if self.comparison is None:
            return ""
        return "met" if COMPARISONS[self.comparison](self.figure, self.bound) else "MISSED"
