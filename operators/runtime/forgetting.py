"""The step that keeps a forgotten subject from coming back with the input."""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any

from beliefwax.schemas.forgetting.eraser import Eraser
from beliefwax.schemas.messages import Counters, Events

FORGOTTEN = "it is about a subject that was forgotten"


def forget_step(
    eraser: Eraser | None, renamed: Eraser | None, items: Iterable[Any]
) -> Iterator[Any]:
    """Drops the subjects' own events. Mentions are replaced only once keys and ids are hashed, so
    that a name which had one in it goes on with its state and its duplicate window.

    `renamed` has the subjects whose placeholders a replay has hashed; those are replaced here.
    """
    counters = Counters()
    for item in items:
        if eraser is None or not isinstance(item, Events):
            yield item
            continue
        batch, gone = eraser.others(item.batch)
        counters.count(item.stream, "ignored", int(gone.sum()), FORGOTTEN)
        if len(batch):
            originals = item.originals and list(compress(item.originals, ~gone))
            yield Events(item.stream, renamed.mentions.rows(batch) if renamed else batch, originals)
    if counters:
        yield counters
