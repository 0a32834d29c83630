"""A reader as a Bytewax source partition, with the signals that exactly-once rests on."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from bytewax.inputs import StatefulSourcePartition

from beliefwax.connectors.reader import Reader
from beliefwax.operators.runtime.batch import Batch
from beliefwax.operators.runtime.intake import intake
from beliefwax.operators.runtime.model import Model
from beliefwax.schemas.messages import Counters, Rows, Signal

Item = Batch | Rows | Counters | Signal

_WAKE_EVERY = 0.1  # an epoch cannot end while any partition sleeps


@dataclass
class Turns:
    """How the source partitions of one process share their time.

    Each shard pays a fixed price per turn. So a backlog is read in large turns, and a trickle on a
    common beat, which makes one turn of all the partitions' polls.
    """

    models: Mapping[str, Model[Any]]
    """By stream."""
    stopping: Callable[[], bool]
    beat: float
    largest: float = 1
    """The share of a full turn that is never exceeded."""
    busy: set[object] = field(default_factory=set)


class Pace:
    """The share of a full turn to take, so that a backlog's turns last about `seconds` at most.

    Some events cost a hundred times the usual, in time and in rows held in memory, and that shows
    only after their turn. So turns start small, and grow while they stay quick.
    """

    def __init__(self, seconds: float, largest: float = 1) -> None:
        self._seconds = seconds
        self._largest = largest
        self._share = 1 / 8
        self._began = -math.inf

    def next(self, now: float, *, is_behind: bool) -> float:
        if is_behind and math.isfinite(lasted := now - self._began):
            self._share *= self._seconds / max(lasted, self._seconds / 2)
            self._share = min(max(self._share, 1 / 64), self._largest)
        self._began = now
        return self._share


class SourcePartition(StatefulSourcePartition[Item, Any]):
    """With no reader, it only carries its state through the run."""

    def __init__(self, reader: Reader | None, state: Any, turns: Turns) -> None:
        self._reader = reader
        self._state = state
        self._turns = turns
        # After a crash, Bytewax keeps the snapshots of the epoch that it did not commit, and would
        # later load any that the replay failed to overwrite. So the first epoch touches all state.
        self._signals: list[Item] = [Signal.TOUCH]
        self._pace = Pace(5 * turns.beat, turns.largest)
        self._poll_at = 0.0
        self._awake: float | None = None
        if reader is not None:
            turns.busy.add(self)  # until its first poll says otherwise

    def next_batch(self) -> list[Item]:
        items, self._signals = self._signals, []
        reader = self._reader
        if reader is None or reader.done or self._turns.stopping():
            self._turns.busy.discard(self)
            if Signal.TOUCH in items:
                return items
            raise StopIteration
        if Signal.COMMITTED in items:
            reader.committed()
        if time.time() >= self._poll_at:
            items += self._take_turn(reader)
        if reader.behind or reader.done:
            self._turns.busy.add(self)
            self._awake = self._poll_at = 0.0
        else:
            self._turns.busy.discard(self)
            now = time.time()
            self._poll_at = _next_multiple(now, self._turns.beat)
            self._awake = min(self._poll_at, _next_multiple(now, _WAKE_EVERY))
        return items

    def _take_turn(self, reader: Reader) -> list[Item]:
        models, sharers = self._turns.models, len(self._turns.busy | {self})
        turn_left = self._pace.next(time.monotonic(), is_behind=reader.behind) / sharers
        deadline = time.monotonic() + 2 * self._turns.beat / sharers
        counters = Counters()
        items: list[Item] = []
        while True:
            enough = {name: math.ceil(turn_left * each.batch_size) for name, each in models.items()}
            for records in reader.poll(counters, enough):
                model = models[records.stream]
                turn_left -= len(records.values) / model.batch_size
                items += intake(model, records, counters)
            if turn_left <= 0 or not reader.behind or time.monotonic() >= deadline:
                return [*items, counters] if counters else items

    def next_awake(self) -> datetime | None:
        return None if self._awake is None else datetime.fromtimestamp(self._awake, UTC)

    def snapshot(self) -> Any:
        # Bytewax polls a partition again only once the epoch that ends here is durable.
        self._signals.append(Signal.COMMITTED)
        return self._state if self._reader is None else self._reader.snapshot()

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()


def _next_multiple(now: float, step: float) -> float:
    return (math.floor(now / step) + 1) * step
