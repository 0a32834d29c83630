"""Models written one event at a time, and the adapter that makes a batch model of each."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from beliefwax.operators.batch import Arrays, Batch
from beliefwax.operators.hashing import combine, hash_texts
from beliefwax.operators.key_states import KeyStates, Packed, S
from beliefwax.operators.model import Applied, Layout, NewRows, Prepared
from beliefwax.operators.window import Repeats
from beliefwax.schemas.catalog import MODEL_EVENTS
from beliefwax.schemas.decoding import Decoder
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Event, Instant
from beliefwax.schemas.ledgers import Ledger, Row
from beliefwax.schemas.messages import Records
from beliefwax.schemas.tables import arrow_columns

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
    ledgers: ClassVar[Mapping[type[Row], Ledger]]

    def key(self, event: E) -> str:
        return event.key()

    def identity(self, event: E) -> str | None:
        """With the key, what the duplicate window remembers. None if the model needs no window."""
        return None

    @abstractmethod
    def apply(self, state: S, event: E, time: Instant | None) -> Verdict:
        """Change `state` and give the ledger rows, or raise `InvalidEvent` before changing it."""


class PerEvent(Generic[E, S]):
    """An `EventModel` as a batch model."""

    batch_size = 12_000  # its events are objects, which are large and soon fall out of cache

    def __init__(self, model: EventModel[E, S]) -> None:
        self.name = model.name
        self._model = model
        self._decoders: dict[str, Decoder[Any]] = {
            event.stream: Decoder(event) for event in MODEL_EVENTS[model.name]
        }
        self._layouts = {
            kind: Layout(ledger, partial(_columns, ledger))
            for kind, ledger in model.ledgers.items()
        }

    def prepare(self, records: Records) -> Prepared:
        decoded, refused = self._decoders[records.stream].many(records.values)
        indices = [index for index in range(len(records.values)) if index not in refused]
        untimed = any(event.time is None and event.ms is None for event in decoded)
        broker_times = (
            records.broker_times.tolist() if untimed and records.broker_times is not None else None
        )
        events, times, values = [], [], []
        for index, event in zip(indices, decoded, strict=True):
            try:
                event.check()
                times.append(event.instant(broker_times[index] if broker_times else -1))
            except InvalidEvent as refusal:
                refused[index] = str(refusal)
            else:
                events.append(event)
                values.append(records.values[index])
        keys = [self._model.key(event) for event in events]
        arrays: Arrays = {
            "key": hash_texts(keys),
            "name": _objects(keys),
            "event": _objects(events),
            "time": _objects(times),
            "record": _objects(values),
        }
        if identities := [name for name in map(self._model.identity, events) if name is not None]:
            digests = map(xxh3_64_intdigest, map(_canonical, events))
            arrays["identity"] = combine(arrays["key"], hash_texts(identities))
            arrays["digest"] = np.fromiter(digests, np.uint64, len(events)).astype(np.uint16)
        return Prepared(arrays, {}, refused)

    def apply(self, state: KeyStates[S], share: Batch, repeats: Repeats) -> Applied:
        result = Applied()
        rows: dict[type[Row], list[Row]] = defaultdict(list)
        origins: dict[type[Row], list[int]] = defaultdict(list)
        events = zip(share["name"], share["event"], share["time"], strict=True)
        for index, (key, event, time) in enumerate(events):
            if repeats.mask[index]:
                continue
            try:
                verdict = self._model.apply(state[key], event, time)
            except InvalidEvent as refusal:
                result.refused[index] = str(refusal)
                repeats.release(index)
                continue
            if isinstance(verdict, list):
                result.applied += 1
                for row in verdict:
                    rows[type(row)].append(row)
                    origins[type(row)].append(index)
            elif isinstance(verdict, Ignored):
                result.ignored[verdict.reason] += 1
            else:
                result.duplicates += 1
        state.make_room()
        for kind, of_kind in rows.items():
            arrays: Arrays = {"row": _objects(of_kind)}
            result.rows.append(NewRows(self._layouts[kind], np.array(origins[kind]), arrays))
        return result

    def restore(self, snapshot: Packed | None) -> KeyStates[S]:
        return KeyStates(self._model.state_type, snapshot)

    def snapshot(self, state: KeyStates[S]) -> Packed:
        return state.snapshot()


_canonical = msgspec.json.Encoder(order="deterministic").encode


def _columns(ledger: Ledger, arrays: Arrays, labels: pa.RecordBatch) -> dict[str, pa.Array]:
    return arrow_columns(ledger, arrays["row"].tolist())


def _objects(values: Sequence[object]) -> NDArray[np.object_]:
    return np.fromiter(values, np.object_, len(values))
