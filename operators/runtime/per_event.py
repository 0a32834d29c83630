"""Models written one event at a time, and the adapter that makes a batch model of each."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beliefwax.operators.runtime.batch import Arrays, Batch
from beliefwax.operators.runtime.hashing import combine, hash_rows, hash_texts
from beliefwax.operators.runtime.key_states import KeyStates, Packed, S
from beliefwax.operators.runtime.model import Applied, Layout, NewRows, Prepared
from beliefwax.operators.runtime.window import Repeats
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.event_columns import event_schema, to_events
from beliefwax.schemas.events import Event, Instant
from beliefwax.schemas.ledgers import Ledger, Row
from beliefwax.schemas.tables import arrow_rows

E = TypeVar("E", bound=Event)


class Ignored(NamedTuple):
    """The event is valid, and has no effect."""

    reason: str


class Duplicate:
    """The model has had this event already."""


Verdict = list[Row] | Ignored | Duplicate


class EventModel(ABC, Generic[E, S]):
    """One key's state, and what one event does to it."""

    name: ClassVar[str]
    state_type: type[S]
    """A struct whose defaults are the empty state. A key whose state equals that is not saved.

    It is saved as MessagePack, so its fields are store format; its name is not.
    """
    ledger: ClassVar[Ledger]
    has_window: ClassVar[bool] = True
    """Whether repeats of a key and an `id` are caught before they reach it."""

    @abstractmethod
    def keys(self, events: pa.RecordBatch) -> pa.Array:
        """Whose state each event changes. The texts are store format."""

    @abstractmethod
    def apply(self, state: S, event: E, time: Instant | None) -> Verdict:
        """Change `state` and give the ledger rows, or raise `InvalidEvent` before changing it."""


class PerEvent(Generic[E, S]):
    """An `EventModel` as a batch model.

    Events wait for their shard as columns, and become objects only there: thousands of objects
    would fall out of cache, and are slow to pickle.
    """

    batch_size = 96_000
    apply_may_refuse = True

    def __init__(self, model: EventModel[E, S]) -> None:
        self.name = model.name
        self._model = model

    def prepare(self, stream: str, events: pa.RecordBatch) -> Prepared:
        arrays: Arrays = {"key": hash_texts(self._model.keys(events))}
        if self._model.has_window:
            arrays["identity"] = combine(arrays["key"], hash_texts(events["id"]))
            # A record that is sent twice has two Kafka timestamps, and is the same event.
            own_time = pc.if_else(events["dated_by_kafka"], None, events["time"])
            content = events.select(event_schema(stream).names).drop_columns("time")
            arrays["digest"] = hash_rows([own_time, *content.columns]).astype(np.uint16)
        return Prepared(arrays, {}, {})

    def apply(self, state: KeyStates[S], batch: Batch, repeats: Repeats) -> Applied:
        result, model = Applied(), self._model
        rows: list[Row] = []
        origins: list[int] = []
        order = batch["key"].argsort(kind="stable")  # so that each state is unpacked once
        table = batch.table.select(event_schema(batch.stream).names).take(batch.rows[order])
        events, times = to_events(batch.stream, table), table["time"].view(pa.int64()).to_pylist()
        keys = model.keys(table).to_pylist()
        for index, key, event, time in zip(order.tolist(), keys, events, times, strict=True):
            if repeats.mask[index]:
                continue
            try:
                verdict = model.apply(state[key], event, time)
            except InvalidEvent as refusal:
                result.refused[index] = str(refusal)
                repeats.release(index)
                continue
            if isinstance(verdict, list):
                rows += verdict
                origins += [index] * len(verdict)
            elif isinstance(verdict, Ignored):
                result.ignored[index] = verdict.reason
            else:
                result.duplicates.append(index)
        if rows:
            made = arrow_rows(model.ledger, rows)
            result.rows = NewRows(Layout(model.ledger), np.array(origins), {}, made)
        return result

    def restore(self, saved: Sequence[Packed]) -> KeyStates[S]:
        return KeyStates(self._model.state_type, saved)
