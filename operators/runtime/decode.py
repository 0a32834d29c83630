"""The decode step: records become events, or dead letters."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from beliefwax.operators.runtime.dead_letters import dead_letters
from beliefwax.schemas.decoding import decode
from beliefwax.schemas.decoding.lookalikes import Lookalikes
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.messages import Counters, Events, Records, Rows

T = TypeVar("T")


class DecodeStep:
    """Its memory only serves warnings, so none of it is saved."""

    def __init__(self) -> None:
        self._lookalikes = Lookalikes()

    def __call__(
        self, items: Iterable[Records | TableRows | T]
    ) -> Iterator[Events | Rows | Counters | T]:
        """Whatever else is among the items passes through, in order."""
        counters = Counters()
        for item in items:
            if isinstance(item, Records | TableRows):
                yield from self._decode(item, counters)
            else:
                yield item
        if counters:
            yield counters

    def _decode(self, records: Records | TableRows, counters: Counters) -> Iterator[Events | Rows]:
        stream, (events, refused) = records.stream, decode(records)
        if indices := sorted(refused):
            letters = [(refused[index], records.original(index)) for index in indices]
            yield dead_letters(stream, letters, records.positions(np.array(indices)), counters)
        if events.num_rows:
            for warning in self._lookalikes.check(events):
                counters.count(stream, "warning", 1, warning)
            yield Events(stream, events, records.accepted(refused))
