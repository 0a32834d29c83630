"""A reader as a Bytewax source partition, with the signals that exactly-once rests on."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from bytewax.inputs import StatefulSourcePartition

from beliefwax.connectors.mapping.rows import Batch
from beliefwax.connectors.posted import PostedReader
from beliefwax.connectors.reader import Reader
from beliefwax.connectors.store.sink import PostsCommitted
from beliefwax.schemas.messages import Counters, Events, Signal

Item = Batch | Events | Counters | Signal | PostsCommitted

_WAKE_EVERY = 0.1  # an epoch cannot end while any partition sleeps
_WAIT_SECONDS = 0.002
_FULL_BATCH_BYTES = 48 * 1024 * 1024
_LOOK_EVERY = 0.02  # for a post, while the flow rests
_REST_ALONE, _REST_AMONG_READERS = 1.0, 0.25


@dataclass
class Schedule:
    """How the source partitions of one process divide their time.

    Each shard pays a fixed price per batch. So a backlog is read in large batches, and a trickle
    at a common interval, which makes one batch of all the partitions' polls.
    """

    full_batch: Mapping[str, int]
    """In records, by stream."""
    stopping: Callable[[], bool]
    must_wait: Callable[[], bool]
    """Whether other processes have yet to decode what was read."""
    poll_interval: float
    batch_seconds: float
    may_rest: bool
    """Not in a cluster, where other processes may have work, and would have to wait."""
    short_epoch: float | None
    """A server's interval, if it is so short that a trickle is polled only as each epoch ends."""
    epoch_ends_at: float = 0.0
    reading: set[object] = field(default_factory=set)
    """The partitions that have not ended."""
    busy: set[object] = field(default_factory=set)
    quiet_commits: int = 0
    """Commits since a partition last had something to read."""


class AdaptiveBatchSize:
    """The fraction of a full batch to read, so that each lasts about `seconds` at most.

    Some events cost a hundred times the usual, in time and in rows held in memory, and that shows
    only after their batch. So batches start small, and grow while they stay quick.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._fraction = 1 / 8
        self._began: float | None = None

    def next(self, now: float, *, is_behind: bool) -> float:
        if is_behind and self._began is not None:
            self._fraction *= self._seconds / max(now - self._began, self._seconds / 2)
            self._fraction = min(max(self._fraction, 1 / 64), 1)
        self._began = now
        return self._fraction


class SourcePartition(StatefulSourcePartition[Item, Any]):
    """With no reader, it only carries its state through the run."""

    def __init__(self, reader: Reader | None, state: Any, schedule: Schedule) -> None:
        self._reader = reader
        self._state = state
        self._schedule = schedule
        # After a crash, Bytewax keeps the snapshots of the epoch that it did not commit, and would
        # later load any that the replay failed to overwrite. So the first epoch touches all state.
        self._signals: list[Item] = [Signal.TOUCH]
        self._size = AdaptiveBatchSize(schedule.batch_seconds)
        self._called_at = self._poll_at = self._epoch_ends_at = 0.0
        self._awake: float | None = None
        if reader is not None:
            schedule.reading.add(self)
            schedule.busy.add(self)  # until its first poll says otherwise

    def next_batch(self) -> list[Item]:
        items, self._signals = self._signals, []
        reader, schedule, self._called_at = self._reader, self._schedule, time.time()
        if reader is None or reader.done or schedule.stopping():
            schedule.reading.discard(self)
            schedule.busy.discard(self)
            if Signal.TOUCH in items:
                return items
            raise StopIteration
        if Signal.COMMITTED in items:
            reader.committed()
        if schedule.must_wait():
            self._awake = time.time() + _WAIT_SECONDS
            return items
        is_due = self._called_at >= self._poll_at
        if is_due and (read := self._read(reader)):
            items += read
            schedule.quiet_commits = 0
        if reader.behind or reader.done:
            schedule.busy.add(self)
            self._awake = self._poll_at = 0.0
        elif schedule.short_epoch:
            schedule.busy.discard(self)
            # A poll ends the epoch, so come back at once, with the signal that publishes it.
            self._poll_at, self._awake = (
                self._epoch_ends_at,
                0 if is_due else schedule.epoch_ends_at,
            )
        else:
            schedule.busy.discard(self)
            now = time.time()
            self._poll_at = _next_multiple(now, schedule.poll_interval)
            self._awake = min(self._poll_at, _next_multiple(now, _WAKE_EVERY))
        return items

    def _read(self, reader: Reader) -> list[Item]:
        full, readers = self._schedule.full_batch, len(self._schedule.busy | {self})
        left = self._size.next(time.monotonic(), is_behind=reader.behind) / readers
        deadline = time.monotonic() + 2 * self._schedule.poll_interval / readers
        counters = Counters()
        items: list[Item] = []
        while True:
            enough = {stream: math.ceil(left * size) for stream, size in full.items()}
            for records in reader.poll(counters, enough):
                left -= max(len(records) / full[records.stream], records.nbytes / _FULL_BATCH_BYTES)
                items.append(records)
            if left <= 0 or not reader.behind or time.monotonic() >= deadline:
                return [*items, counters] if counters else items

    def next_awake(self) -> datetime | None:
        return None if self._awake is None else datetime.fromtimestamp(self._awake, UTC)

    def snapshot(self) -> Any:
        # Bytewax polls a partition again only once the epoch that ends here is durable.
        self._signals.append(Signal.COMMITTED)
        if interval := self._schedule.short_epoch:
            self._schedule.epoch_ends_at = self._epoch_ends_at = self._called_at + interval
            if self not in self._schedule.busy:
                self._poll_at = self._epoch_ends_at
        return self._state if self._reader is None else self._reader.snapshot()

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()


class PostedPartition(SourcePartition):
    """It also tells the writers how far the posts are committed, and lets an idle flow rest.

    Bytewax ends an epoch at the first poll after its interval, however empty, and each costs a
    synced write. So when all is published and nothing is to be read, a poll here waits for a post.
    """

    def __init__(self, reader: PostedReader, schedule: Schedule) -> None:
        super().__init__(reader, None, schedule)
        self._posts = reader
        self._snapshotted = reader.position

    def next_batch(self) -> list[Item]:
        schedule, signals = self._schedule, self._signals
        schedule.quiet_commits += Signal.COMMITTED in signals
        # The first commit has the last records. By the second, their rows have been published.
        rests = schedule.may_rest and schedule.quiet_commits >= 2 and not schedule.busy
        if rests:
            self._rest(_REST_ALONE if schedule.reading == {self} else _REST_AMONG_READERS)
        news = [PostsCommitted(self._snapshotted)] if signals else []
        items = super().next_batch()
        if rests:  # Bytewax reckons a sleep from before the call, and would add the rest to it
            self._awake = 0.0
        return [*items, *news]

    def snapshot(self) -> int:
        self._snapshotted = int(super().snapshot())
        return self._snapshotted

    def _rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not (self._posts.look() or self._schedule.stopping()) and time.monotonic() < until:
            time.sleep(_LOOK_EVERY)
        self._poll_at = 0.0


def _next_multiple(now: float, step: float) -> float:
    return (math.floor(now / step) + 1) * step
