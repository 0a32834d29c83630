"""What a script sees: the story, its own dice, and a clock that somebody else moves."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

from beliefwax.producer.simulator.story import Story

MARK = "sim-"
"""Begins an id in every simulated event, which tells the simulator's files from a user's."""

Fields = dict[str, Any]
Script = Iterator[tuple[str, Fields]]
"""Endless (stream, event) pairs. Cut off anywhere, what came before is valid and possible."""


@dataclass
class Stage:
    story: Story
    rng: Random
    agents: int
    length: int
    """How many events the script has to tell its story in. A live one plays on past them."""
    mark: str = MARK
    played: int = 0
    now: int = 0
    """The time of the event being asked for, in epoch milliseconds."""
    latest: int = 0
    """No event may speak of a later time."""

    @property
    def progress(self) -> float:
        return self.played / self.length

    def new_id(self, kind: str) -> str:
        return f"{self.mark}{kind}{self.played + 1}"

    def between(self, low: float, high: float) -> float:
        """A random number, to two decimals."""
        return int((low + (high - low) * self.rng.random()) * 100) / 100

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability
