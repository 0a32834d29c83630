"""The decode step: records become events, or dead letters."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa

from beliefwax.operators.runtime.dead_letters import dead_letters
from beliefwax.operators.runtime.time_order import TimeOrder
from beliefwax.schemas.decoding.batches import decode
from beliefwax.schemas.decoding.lookalikes import Lookalikes
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.messages import Counters, Events, Records


class DecodeStep:
    """Its memory only serves warnings, so none of it is saved."""

    def __init__(self) -> None:
        self._time_order = TimeOrder()
        self._lookalikes = Lookalikes()

    def __call__(self, items: Iterable[object]) -> Iterator[Any]:
        """Gives one batch of events for each stream, since a batch has a fixed cost in every step.

        Whatever else is among the items passes through, in order.
        """
        counters, by_stream = Counters(), defaultdict(list)
        decoded = [made for item in items for made in _decode(item, counters)]
        for item in self._time_order(decoded):
            if isinstance(item, Events):
                by_stream[item.stream].append(item)
            else:
                yield item
        for events in map(_joined, by_stream.values()):
            for warning in self._lookalikes.check(events.batch):
                counters.count(events.stream, "warning", 1, warning)
            yield events
        if counters:
            yield counters


def _decode(item: object, counters: Counters) -> Iterator[object]:
    if not isinstance(item, Records | TableRows):
        yield item
        return
    events, refused = decode(item)
    if indices := sorted(refused):
        letters = [(refused[index], item.original(index)) for index in indices]
        yield dead_letters(item.stream, letters, item.positions(np.array(indices)), counters)
    if events.num_rows:
        yield Events(item.stream, events, item.accepted(refused))


def _joined(polls: list[Events]) -> Events:
    return Events(
        polls[0].stream, pa.concat_batches([poll.batch for poll in polls]), _Originals(polls)
    )


class _Originals(Sequence[bytes | None]):
    """Those of several polls. Each is made only when asked for: a table's row is slow to write."""

    def __init__(self, polls: list[Events]) -> None:
        self._parts = [poll.originals or [None] * len(poll) for poll in polls]
        self._starts = list(accumulate(map(len, polls), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        part = bisect_right(self._starts, index) - 1
        return self._parts[part][index - self._starts[part]]

    def __iter__(self) -> Iterator[bytes | None]:
        return chain.from_iterable(self._parts)
