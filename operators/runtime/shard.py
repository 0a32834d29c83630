"""One shard of one model."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from beliefwax.operators.runtime.batch import Batch
from beliefwax.operators.runtime.dead_letters import refused_events
from beliefwax.operators.runtime.model import Applied, Layout, Model, NewRows, State
from beliefwax.operators.runtime.outcomes import Outcomes, outcome_columns
from beliefwax.operators.runtime.outflow import ShardRows
from beliefwax.operators.runtime.window import Repeats, Window
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.event_fields import events_ledger
from beliefwax.schemas.messages import Counters, Rows
from beliefwax.schemas.rules import Rules

SHARDS = 64

Saved = tuple[int, int, Any, Any]
"""The counts of rows and of events numbered so far, the model's state, and the window."""
Addressed = tuple[int, Batch | None]
"""A shard's number and batch. With no batch, it only asks for a snapshot."""
Output = ShardRows | Rows | Counters

DIFFERING_REPEATS = (
    "repeats of an id differ in content, and only the first was applied; give each event its own id"
)
SCATTERED_KEYS = (
    "one key's records arrive on several partitions, so their order is not kept; "
    "set the Kafka key (the agent, or the room), and use one partitioner"
)
_KEYS_SAMPLED = 8
_KEYS_WATCHED = 256
_KEPT_EVENTS = {
    stream: Layout(events_ledger(event), outcome_columns) for stream, event in STREAMS.items()
}


class Shard(Generic[State]):
    """Hosts any model: keeps events, catches duplicates, counts outcomes and saves its state.

    Bytewax's resume time grows with the square of its keys, so the shard is the key, and agents,
    rooms and sessions live inside it.
    """

    def __init__(
        self, model: Model[State], shards: int, rules: Rules, saved: Iterable[Saved] = ()
    ) -> None:
        """`saved` is what `save` gave, and each `save_changes` after it."""
        entries = list(saved)
        self._model = model
        self.number = 0  # Bytewax does not tell a logic its key, so each batch does
        self._shards = shards
        self._keeps_events = rules.events.keep
        self.state = model.restore([state for _, _, state, _ in entries])
        self._window = Window(rules.duplicates.window, [window for *_, window in entries])
        rows, events = entries[-1][:2] if entries else (0, 0)
        self._numbered = {"rows": rows, "events": events}
        self._has_changed = False
        self._partition_of: dict[int, int] = {}

    def take(self, batches: list[Addressed]) -> list[Output]:
        counters = Counters()
        self.number = batches[0][0]
        rows = [rows for _, batch in batches if batch for rows in self._take(batch, counters)]
        counters.keys[self._model.name, self.number] = len(self.state)
        return [*rows, counters]

    def save(self) -> Saved:
        return self._saved(self.state.save(), self._window.save())

    def save_changes(self) -> Saved | None:
        if not self._has_changed:
            return None
        return self._saved(self.state.save_changes(), self._window.save_changes())

    def _saved(self, state: Any, window: Any) -> Saved:
        self._has_changed = False
        return self._numbered["rows"], self._numbered["events"], state, window

    def _take(self, batch: Batch, counters: Counters) -> Iterator[ShardRows | Rows]:
        self._has_changed = True
        outcomes = Outcomes(len(batch))
        indices = np.flatnonzero(~batch["refused"])  # the others are dead letters already
        rest = batch if len(indices) == len(batch) else batch.part(~batch["refused"])
        if "identity" in batch.arrays:
            self._watch_partitions(batch, counters)
        while rest:
            size = self._window.room() if "identity" in batch.arrays else len(rest)
            part, rest = rest.part(slice(size)), rest.part(slice(size, None))
            applied, is_repeat = self._apply(part, counters)
            outcomes.note(indices[:size], applied, is_repeat)
            indices = indices[size:]
            yield from self._rows(part, applied, counters)
        outcomes.count(batch.stream, counters)
        if self._keeps_events:  # only here is the order known in which they are applied
            every = NewRows(_KEPT_EVENTS[batch.stream], np.arange(len(batch)), outcomes.arrays)
            yield self._number("events", batch, every)

    def _apply(self, batch: Batch, counters: Counters) -> tuple[Applied, NDArray[np.bool_]]:
        """Also gives the events that the window caught."""
        if "identity" not in batch.arrays:
            repeats = Repeats(np.zeros(len(batch), np.bool_))
            return self._model.apply(self.state, batch, repeats), repeats.mask
        identities, digests = batch["identity"], batch["digest"]
        order = identities.argsort()
        repeats, differs = self._window.repeats(identities, digests, order)
        applied = self._model.apply(self.state, batch, repeats)
        is_new = ~repeats.mask
        if applied.refused:
            is_new[list(applied.refused)] = False
            differs &= ~np.isin(identities, identities[list(applied.refused)])
        counters.count(batch.stream, "warning", int(np.count_nonzero(differs)), DIFFERING_REPEATS)
        new = order[is_new[order]]
        self._window.remember(identities[new], digests[new], len(batch))
        return applied, repeats.mask

    def _rows(
        self, batch: Batch, applied: Applied, counters: Counters
    ) -> Iterator[ShardRows | Rows]:
        for warning, records in applied.warnings.items():
            counters.count(batch.stream, "warning", records, warning)
        if indices := sorted(applied.refused):
            events = batch.table.take(batch.rows[indices])
            reasons = [applied.refused[index] for index in indices]
            yield refused_events(
                batch.stream, events, reasons, events["record"].to_pylist(), counters
            )
        if applied.rows is not None:
            yield self._number("rows", batch, applied.rows)

    def _number(self, kind: str, batch: Batch, rows: NewRows) -> ShardRows:
        """Give the rows their `seq`, which no other shard's can equal."""
        first = self._numbered[kind]
        end = self._numbered[kind] = first + len(rows.origins)
        sequence = np.arange(first * self._shards + self.number, end * self._shards, self._shards)
        numbered = rows._replace(
            origins=batch.rows[rows.origins], arrays=rows.arrays | {"seq": sequence}
        )
        return ShardRows(numbered, batch.table, batch.stream)

    def _watch_partitions(self, batch: Batch, counters: Counters) -> None:
        """Warn of unkeyed producers. A sample is enough: they scatter every key."""
        column = batch.table["partition"]
        if column.null_count:  # files and posts have none
            return
        if len(self._partition_of) > _KEYS_WATCHED:
            self._partition_of.clear()
        sample = slice(None, None, -(-len(batch) // _KEYS_SAMPLED))
        partitions = column.to_numpy()[batch.rows[sample]].tolist()
        for key, partition in zip(batch["key"][sample].tolist(), partitions, strict=True):
            if self._partition_of.setdefault(key, partition) != partition:
                counters.count(batch.stream, "warning", 1, SCATTERED_KEYS)
