"""The stateful half of the operator: one shard of one model."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic

import numpy as np
from bytewax.operators import StatefulBatchLogic

from beliefwax.operators.batch import Batch
from beliefwax.operators.intake import dead_letters
from beliefwax.operators.model import Applied, Model, NewRows, State
from beliefwax.operators.outflow import Stamped
from beliefwax.operators.window import Repeats, Window
from beliefwax.schemas.messages import Rows, Tally

SHARDS = 64

Snapshot = dict[str, Any]
Share = tuple[int, Batch | None]
"""A shard's number and records. With no records, it only asks for a snapshot."""

DIFFERING_REPEATS = (
    "repeats of an id differ in content, and only the first was applied; give each event its own id"
)
SCATTERED_KEYS = (
    "one key's records arrive on several partitions, so their order is not kept; "
    "set the Kafka key (the agent, or the room), and use one partitioner"
)
_KEYS_SAMPLED = 8
_KEYS_WATCHED = 256


class Shard(StatefulBatchLogic[Share, Stamped | Rows | Tally, Snapshot], Generic[State]):
    """Hosts any model: catches duplicates, counts outcomes, stamps rows and takes snapshots.

    Bytewax's resume time grows with the square of its keys, so the shard is the key, and agents,
    rooms and sessions live inside it.
    """

    def __init__(
        self, model: Model[State], shards: int, window: int, snapshot: Snapshot | None
    ) -> None:
        saved = snapshot or {"state": None, "window": None, "rows": 0}
        self._model = model
        self._shard = 0  # Bytewax does not tell a logic its key, so each share does
        self._shards = shards
        self._state = model.restore(saved["state"])
        self._window = Window(window, saved["window"])
        self._rows_written: int = saved["rows"]
        self._partition_of: dict[int, int] = {}

    def on_batch(self, values: list[Share]) -> tuple[Iterable[Stamped | Rows | Tally], bool]:
        tally = Tally()
        self._shard = values[0][0]
        rows = [rows for _, share in values if share for rows in self._take(share, tally)]
        tally.keys[self._model.name, self._shard] = len(self._state)
        return [*rows, tally], StatefulBatchLogic.RETAIN

    def snapshot(self) -> Snapshot:
        return {
            "version": 1,
            "state": self._model.snapshot(self._state),
            "window": self._window.snapshot(),
            "rows": self._rows_written,
        }

    def _take(self, share: Batch, tally: Tally) -> Iterator[Stamped | Rows]:
        if "identity" not in share.arrays:
            applied = self._model.apply(self._state, share, Repeats(np.zeros(len(share), np.bool_)))
            yield from self._account(share, applied, tally)
            return
        self._watch_partitions(share, tally)
        while (room := self._window.room()) < len(share):
            part, share = share.part(0, room), share.part(room, len(share))
            yield from self._account(part, self._apply_once(part, tally), tally)
        yield from self._account(share, self._apply_once(share, tally), tally)

    def _apply_once(self, share: Batch, tally: Tally) -> Applied:
        identities, digests = share["identity"], share["digest"]
        order = identities.argsort()
        repeats, differs = self._window.repeats(identities, digests, order)
        applied = self._model.apply(self._state, share, repeats)
        applied.duplicates += int(np.count_nonzero(repeats.mask))
        is_new = ~repeats.mask
        if applied.refused:
            is_new[list(applied.refused)] = False
            differs &= ~np.isin(identities, identities[list(applied.refused)])
        tally.count(share.stream, "warning", int(np.count_nonzero(differs)), DIFFERING_REPEATS)
        new = order[is_new[order]]
        self._window.remember(identities[new], digests[new], len(share))
        return applied

    def _account(self, share: Batch, applied: Applied, tally: Tally) -> Iterator[Stamped | Rows]:
        tally.count(share.stream, "applied", applied.applied)
        tally.count(share.stream, "duplicates", applied.duplicates)
        for reason, records in applied.ignored.items():
            tally.count(share.stream, "ignored", records, reason)
        if applied.refused:
            positions = share.labels.take(share.rows)
            yield dead_letters(
                share.stream, applied.refused, share["record"].tolist(), positions, tally
            )
        if applied.rows is not None:
            yield self._stamp(share, applied.rows)

    def _stamp(self, share: Batch, rows: NewRows) -> Stamped:
        first, self._rows_written = self._rows_written, self._rows_written + len(rows.origins)
        step = self._shards
        sequence = np.arange(first * step + self._shard, self._rows_written * step, step)
        arrays = rows.arrays | {"seq": sequence}
        return Stamped(rows._replace(origins=share.rows[rows.origins], arrays=arrays), share.labels)

    def _watch_partitions(self, share: Batch, tally: Tally) -> None:
        """Warn of unkeyed producers. A sample is enough: they scatter every key."""
        sample = slice(None, None, -(-len(share) // _KEYS_SAMPLED))
        if len(self._partition_of) > _KEYS_WATCHED:
            self._partition_of.clear()
        for key, partition in zip(
            share["key"][sample].tolist(), share["partition"][sample].tolist(), strict=True
        ):
            if self._partition_of.setdefault(key, partition) != partition:
                tally.count(share.stream, "warning", 1, SCATTERED_KEYS)
