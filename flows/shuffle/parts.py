"""A batch in parts: dealt out, scattered by shard, and gathered in order. No Bytewax here."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any, NamedTuple

import msgspec
import numpy as np

from beliefwax.connectors.mapping.rows import InputRows
from beliefwax.operators.runtime.batch import Batch, concatenated
from beliefwax.schemas.messages import Events, Polled, Records

_FEW_RECORDS = 8192  # they are decoded sooner than they are sent and awaited
# What it costs to read and send a record, against decoding and preparing it.
_READING_JSON, _READING_TABLES = 0.25, 0.5

Addressed = tuple[int, Any]
"""A process, and an item for it."""


class Ticket(NamedTuple):
    origin: int
    """The process that read the batch."""
    batch: int
    """Counted from 0 in each origin."""
    part: int
    parts: int


@dataclass
class Part:
    ticket: Ticket | None
    """None if it has only signals and counts."""
    items: list[Any]
    _packed: bytes = b""

    def __reduce__(self) -> tuple[Any, ...]:
        # Bytewax pickles each item twice, and then its bytes are quicker than its objects.
        if not self._packed:
            pickler = pickle.Pickler(packed := BytesIO(), protocol=5)
            pickler.dispatch_table = {Records: _reduce_records}
            pickler.dump(self.items)
            self._packed = packed.getvalue()
        return _unpacked, (self.ticket, self._packed)


def _unpacked(ticket: Ticket, packed: bytes) -> Part:
    return Part(ticket, pickle.loads(packed))


def _reduce_records(records: Records) -> tuple[Any, ...]:
    """Pickle is slow with many small values."""
    return _records, (vars(records) | {"values": msgspec.msgpack.encode(records.values)},)


def _records(fields: dict[str, Any]) -> Records:
    return Records(**fields | {"values": msgspec.msgpack.decode(fields["values"])})


def in_each_part(step: Callable[[list[Any]], Iterable[Any]]) -> Callable[[list[Part]], list[Part]]:
    return lambda parts: [Part(part.ticket, list(step(part.items))) for part in parts]


class Dealer:
    """Kafka's partitions are spread over the processes already. Files have one reader."""

    def __init__(self, index: int, processes: int) -> None:
        self.dealt = 0
        self._index = index
        self._processes = processes
        self._owed = np.zeros(processes)
        """Records that each process has had too few of, since a poll is never cut."""

    def __call__(self, items: list[Any]) -> list[Addressed]:
        polls = [item for item in items if isinstance(item, Polled | InputRows | Events)]
        if not polls:
            return [(self._index, Part(None, items))]
        # The reader's part comes first, so a stream can give away only the end of what it has.
        movable, staying = list[Any](), set[str]()
        for poll in reversed(polls):
            if poll.stream not in staying and _can_move(poll):
                movable.insert(0, poll)
            else:
                staying.add(poll.stream)
        own, *others = self._cut(movable)
        moved = set(map(id, movable)) - set(map(id, own))
        hands = [(self._index, [item for item in items if id(item) not in moved])]
        hands += [((self._index + n) % self._processes, h) for n, h in enumerate(others, 1) if h]
        self.dealt += 1
        return [
            (to, Part(Ticket(self._index, self.dealt - 1, n, len(hands)), hand))
            for n, (to, hand) in enumerate(hands)
        ]

    def _cut(self, polls: list[Any]) -> list[list[Any]]:
        """A run of them for each process, from this one on. It gets less, since it has to read."""
        sizes, count = np.array(list(map(len, polls))), self._processes
        if count == 1 or sizes.sum() < _FEW_RECORDS:
            return [polls]
        reading = _READING_JSON if isinstance(polls[0], Records) else _READING_TABLES
        own = max(0, (1 + reading) / count - reading)
        self._owed += sizes.sum() * np.array([own, *[(1 - own) / (count - 1)] * (count - 1)])
        ends = np.maximum.accumulate(self._owed.cumsum())
        takers = np.searchsorted(ends[:-1], sizes.cumsum() - sizes / 2)
        self._owed -= np.bincount(takers, sizes, count)
        return [[polls[at] for at in np.flatnonzero(takers == n)] for n in range(count)]


def _can_move(poll: Any) -> bool:
    if isinstance(poll, InputRows):  # rows that were sorted keep their whole file with them
        return not poll.map.order_by and _can_move(poll.table)
    return isinstance(poll, Polled) and poll.partitions is None


class Scatterer:
    def __init__(self, index: int, processes: int, process_of_shard: Sequence[int]) -> None:
        self._index = index
        self._processes = processes
        self._process_of_shard = np.array(process_of_shard, np.uint8)

    def __call__(self, parts: list[Part]) -> Iterator[Addressed]:
        """Every process hears of every part, even of one that has nothing for it."""
        for part in parts:
            yield from ((self._index, item) for item in part.items if not isinstance(item, Batch))
            if part.ticket is not None:
                split = [self._split(item) for item in part.items if isinstance(item, Batch)]
                for to in range(self._processes):
                    yield to, Part(part.ticket, [each[to] for each in split if each[to]])

    def _split(self, batch: Batch) -> list[Batch]:
        if self._processes == 1:
            return [batch]
        holders = self._process_of_shard.take(batch["key"] % len(self._process_of_shard))
        return [batch.take(np.flatnonzero(holders == to)) for to in range(self._processes)]


class Gatherer:
    """Holds each part until its batch is whole, and every earlier batch of its origin."""

    def __init__(self) -> None:
        self.gathered = Counter[int]()
        """Batches, by origin."""
        self._held: defaultdict[tuple[int, int], dict[Ticket, list[Batch]]] = defaultdict(dict)

    def __call__(self, items: list[Any]) -> Iterator[Any]:
        """Gives one batch for each stream. Whatever is no part passes through."""
        by_stream = defaultdict(list)
        for item in items:
            if not isinstance(item, Part):
                yield item
            elif ticket := item.ticket:
                self._held[ticket.origin, ticket.batch][ticket] = item.items
                for batch in self._release(ticket.origin):
                    by_stream[batch.stream].append(batch)
        yield from map(concatenated, by_stream.values())

    def _release(self, origin: int) -> Iterator[Batch]:
        while parts := self._held.get((origin, self.gathered[origin])):
            if len(parts) < next(iter(parts)).parts:
                return
            del self._held[origin, self.gathered[origin]]
            self.gathered[origin] += 1
            yield from (batch for ticket in sorted(parts) for batch in parts[ticket])
