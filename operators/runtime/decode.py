"""The decode step: records become events, or dead letters."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from beliefwax.operators.runtime.dead_letters import dead_letters
from beliefwax.schemas.decoding import decode
from beliefwax.schemas.messages import Counters, Events, Records, Rows

T = TypeVar("T")


def decode_step(items: Iterable[Records | T]) -> Iterator[Events | Rows | Counters | T]:
    """Whatever else is among the items passes through, in order."""
    counters = Counters()
    for item in items:
        if isinstance(item, Records):
            yield from _decoded(item, counters)
        else:
            yield item
    if counters:
        yield counters


def _decoded(records: Records, counters: Counters) -> Iterator[Events | Rows]:
    events, refused = decode(records)
    if refused:
        indices = sorted(refused)
        letters = [(refused[index], records.original(index)) for index in indices]
        yield dead_letters(records.stream, letters, records.positions(np.array(indices)), counters)
    if events.num_rows:
        yield Events(records.stream, events, records.accepted(refused))
