"""The stateful half of the operator: one shard of one model."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic

import numpy as np
from bytewax.operators import StatefulBatchLogic

from beliefwax.operators.runtime.batch import Batch
from beliefwax.operators.runtime.intake import dead_letters
from beliefwax.operators.runtime.model import Applied, Model, NewRows, State
from beliefwax.operators.runtime.outflow import ShardRows
from beliefwax.operators.runtime.window import Repeats, Window
from beliefwax.schemas.messages import Counters, Rows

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


class Shard(StatefulBatchLogic[Share, ShardRows | Rows | Counters, Snapshot], Generic[State]):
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

    def on_batch(self, values: list[Share]) -> tuple[Iterable[ShardRows | Rows | Counters], bool]:
        counters = Counters()
        self._shard = values[0][0]
        rows = [rows for _, share in values if share for rows in self._take(share, counters)]
        counters.keys[self._model.name, self._shard] = len(self._state)
        return [*rows, counters], StatefulBatchLogic.RETAIN

    def snapshot(self) -> Snapshot:
        return {
            "version": 1,
            "state": self._model.snapshot(self._state),
            "window": self._window.snapshot(),
            "rows": self._rows_written,
        }

    def _take(self, share: Batch, counters: Counters) -> Iterator[ShardRows | Rows]:
        if "identity" not in share.arrays:
            applied = self._model.apply(self._state, share, Repeats(np.zeros(len(share), np.bool_)))
            yield from self._account(share, applied, counters)
            return
        self._watch_partitions(share, counters)
        while (room := self._window.room()) < len(share):
            part, share = share.part(0, room), share.part(room, len(share))
            yield from self._account(part, self._apply_once(part, counters), counters)
        yield from self._account(share, self._apply_once(share, counters), counters)

    def _apply_once(self, share: Batch, counters: Counters) -> Applied:
        identities, digests = share["identity"], share["digest"]
        order = identities.argsort()
        repeats, differs = self._window.repeats(identities, digests, order)
        applied = self._model.apply(self._state, share, repeats)
        applied.duplicates += int(np.count_nonzero(repeats.mask))
        is_new = ~repeats.mask
        if applied.refused:
            is_new[list(applied.refused)] = False
            differs &= ~np.isin(identities, identities[list(applied.refused)])
        counters.count(share.stream, "warning", int(np.count_nonzero(differs)), DIFFERING_REPEATS)
        new = order[is_new[order]]
        self._window.remember(identities[new], digests[new], len(share))
        return applied

    def _account(
        self, share: Batch, applied: Applied, counters: Counters
    ) -> Iterator[ShardRows | Rows]:
        counters.count(share.stream, "applied", applied.applied)
        counters.count(share.stream, "duplicates", applied.duplicates)
        for reason, records in applied.ignored.items():
            counters.count(share.stream, "ignored", records, reason)
        if applied.refused:
            positions = share.labels.take(share.rows)
            yield dead_letters(
                share.stream, applied.refused, share["record"].tolist(), positions, counters
            )
        if applied.rows is not None:
            yield self._stamp(share, applied.rows)

    def _stamp(self, share: Batch, rows: NewRows) -> ShardRows:
        first, self._rows_written = self._rows_written, self._rows_written + len(rows.origins)
        step = self._shards
        sequence = np.arange(first * step + self._shard, self._rows_written * step, step)
        arrays = rows.arrays | {"seq": sequence}
        return ShardRows(
            rows._replace(origins=share.rows[rows.origins], arrays=arrays), share.labels
        )

    def _watch_partitions(self, share: Batch, counters: Counters) -> None:
        """Warn of unkeyed producers. A sample is enough: they scatter every key."""
        sample = slice(None, None, -(-len(share) // _KEYS_SAMPLED))
        if len(self._partition_of) > _KEYS_WATCHED:
            self._partition_of.clear()
        for key, partition in zip(
            share["key"][sample].tolist(), share["partition"][sample].tolist(), strict=True
        ):
            if self._partition_of.setdefault(key, partition) != partition:
                counters.count(share.stream, "warning", 1, SCATTERED_KEYS)
