"""The step that keeps a forgotten subject from coming back with the input."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from beliefwax.schemas.forgetting.eraser import ERASED, Eraser, as_counted
from beliefwax.schemas.ledgers import DEAD_LETTERS
from beliefwax.schemas.messages import Counters, Events, Rows
from beliefwax.schemas.picked import Picked

FORGOTTEN = "it is about a subject that was forgotten"


def forget_step(
    eraser: Eraser | None, renamed: Eraser | None, items: Iterable[Any]
) -> Iterator[Any]:
    """Drops the subjects' own events. Mentions are replaced only once keys and ids are hashed, so
    that a name which had one in it goes on with its state and its duplicate window.

    `renamed` has the subjects whose placeholders a replay has hashed; those are replaced here.
    """
    if eraser is None:
        yield from items
        return
    counters = Counters()
    for item in items:
        if isinstance(item, Events):
            batch, gone = eraser.others(item.batch)
            counters.count(item.stream, "ignored", int(gone.sum()), FORGOTTEN)
            if len(batch):
                kept = np.flatnonzero(~gone)
                originals = item.originals and Picked(item.originals.__getitem__, kept)
                batch = renamed.mentions.rows(batch) if renamed else batch
                yield Events(item.stream, batch, originals)
        elif isinstance(item, Counters):
            counters.add(item)
        else:
            if isinstance(item, Rows) and item.ledger == DEAD_LETTERS.name:
                _recount(eraser, item, counters)
            yield item
    counters.counts = +counters.counts
    if counters:
        yield counters


def _recount(eraser: Eraser, letters: Rows, counters: Counters) -> None:
    """A reason may quote its record. The ledger's writer erases the letters themselves."""
    before, after = letters.batch, eraser.dead_letters(letters.batch)
    columns = (before["stream"], before["reason"], after["reason"])
    for stream, reason, now in zip(*(each.to_pylist() for each in columns), strict=True):
        if now == ERASED:
            counters.count(stream, "dead_letters", -1, as_counted(reason))
            counters.count(stream, "dead_letters", 1, ERASED)
