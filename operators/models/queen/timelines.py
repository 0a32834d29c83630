"""Sorted times, so that a record costs what it changes, and not the size of its session."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable

from beliefwax.schemas.events import Instant

NEVER = Instant(2**63 - 1)

Record = tuple[Instant, bool]
"""A merge record: its time, and whether the commit left HEAD."""

Entry = tuple[Instant, str, int]
"""A version of a veto: its time, the veto's id, and its position among the versions."""


class Timeline:
    """Vetoes in order of time."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []

    def add(self, entry: Entry) -> None:
        insort(self._entries, entry)

    def between(self, start: Instant, end: Instant) -> list[Entry]:
        """From `start`, and before `end`."""
        return self._entries[self._at(start) : self._at(end)]

    def next_time(self, start: Instant) -> Instant:
        """The first time from `start` on."""
        at = self._at(start)
        return self._entries[at][0] if at < len(self._entries) else NEVER

    def _at(self, time: Instant) -> int:
        return bisect_left(self._entries, (time,))


class Landings:
    """How many of a session's commits are on HEAD, as the times at which that rises and falls."""

    def __init__(self, histories: Iterable[list[Record]]) -> None:
        self.first_record = NEVER
        self._rises: list[Instant] = []
        self._falls: list[Instant] = []
        for history in histories:
            was_off = True
            for time, left in history:
                self.first_record = min(self.first_record, time)
                if left != was_off:
                    (self._falls if left else self._rises).append(time)
                was_off = left
        self._rises.sort()
        self._falls.sort()

    def landed_until(self, time: Instant) -> Instant:
        """Some commit is on HEAD from `time` up to this, at the least; `time` if none is.

        After n rises, the count cannot be zero before the nth fall.
        """
        rises = bisect_right(self._rises, time)
        if rises > len(self._falls):
            return NEVER
        return max(time, self._falls[rises - 1]) if rises else time

    def add(self, history: list[Record], at: int, record: Record, vetoes: Timeline) -> list[Entry]:
        """Count a record that belongs at `history[at]`, and give the vetoes that it bears on."""
        time, left = record
        affected = vetoes.between(time, self.first_record)
        self.first_record = min(self.first_record, time)
        was_off = at == 0 or history[at - 1][1]
        if left == was_off:
            return affected
        # It speaks for its commit until that commit's next record, and matters only where no
        # other commit is on HEAD.
        end = history[at][0] if at < len(history) else NEVER
        if left:
            _step(self._falls, self._rises, time, end)
        affected += self._unlanded(vetoes, time, end)
        if not left:
            _step(self._rises, self._falls, time, end)
        return affected

    def _unlanded(self, vetoes: Timeline, start: Instant, end: Instant) -> list[Entry]:
        found = []
        while (time := vetoes.next_time(start)) < end:
            start = self.landed_until(time)
            if start == time:
                rises = bisect_right(self._rises, time)
                start = min(end, self._rises[rises]) if rises < len(self._rises) else end
                found += vetoes.between(time, start)
        return found


def _step(there: list[Instant], back: list[Instant], start: Instant, end: Instant) -> None:
    """Move the count by one from `start` until `end`."""
    insort(there, start)
    if end != NEVER:
        at = bisect_left(there, end)
        if there[at : at + 1] == [end]:
            del there[at]  # a rise and a fall at one instant cancel
        else:
            insort(back, end)
