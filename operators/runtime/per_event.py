"""Models written one event at a time, and the adapter that makes a batch model of each."""

from abc import ABC, abstractmethod
from itertools import chain, count, filterfalse
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from beliefwax.operators.runtime.batch import Arrays, Batch
from beliefwax.operators.runtime.hashing import combine, hash_texts
from beliefwax.operators.runtime.key_states import KeyStates, Packed, S
from beliefwax.operators.runtime.model import Applied, Layout, NewRows, Prepared
from beliefwax.operators.runtime.window import Repeats
from beliefwax.schemas.arrays import ABSENT
from beliefwax.schemas.catalog import MODEL_EVENTS
from beliefwax.schemas.decoding.records import Decoder
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Event, Instant
from beliefwax.schemas.ledgers import Ledger, Row
from beliefwax.schemas.messages import Records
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

    def key(self, event: E) -> str:
        return event.key()

    def identity(self, event: E) -> str | None:
        """With the key, what the duplicate window remembers. None if the model needs no window."""
        return None

    @abstractmethod
    def apply(self, state: S, event: E, time: Instant | None) -> Verdict:
        """Change `state` and give the ledger rows, or raise `InvalidEvent` before changing it."""


class PerEvent(Generic[E, S]):
    """An `EventModel` as a batch model.

    Records wait for their shard as bytes, and are decoded again there. That is quicker than to
    keep thousands of events as objects, which fall out of cache and are slow to pickle.
    """

    batch_size = 96_000

    def __init__(self, model: EventModel[E, S]) -> None:
        self.name = model.name
        self._model = model
        self._decoders: dict[str, Decoder[Any]] = {
            event.stream: Decoder(event) for event in MODEL_EVENTS[model.name]
        }

    def prepare(self, records: Records) -> Prepared:
        refused: dict[int, str] = {}
        events = chain.from_iterable(self._decoders[records.stream].chunks(records.values, refused))
        indices = filterfalse(refused.__contains__, count())
        broker_times = [] if records.broker_times is None else records.broker_times.tolist()
        values, times, keys, identities, digests = [], [], [], [], []
        for event, index in zip(events, indices, strict=False):
            try:
                event.check()
                time = event.instant(broker_times[index] if broker_times else -1)
            except InvalidEvent as refusal:
                refused[index] = str(refusal)
                continue
            values.append(records.values[index])
            times.append(ABSENT if time is None else time)
            keys.append(self._model.key(event))
            if (identity := self._model.identity(event)) is not None:
                identities.append(identity)
                digests.append(xxh3_64_intdigest(_canonical(event)) & 0xFFFF)
        arrays: Arrays = {
            "key": hash_texts(keys),
            "time": np.array(times, np.int64),
            "record": np.fromiter(values, np.object_, len(values)),
        }
        if identities:
            arrays["identity"] = combine(arrays["key"], hash_texts(identities))
            arrays["digest"] = np.array(digests, np.uint16)
        return Prepared(arrays, {}, refused)

    def apply(self, state: KeyStates[S], share: Batch, repeats: Repeats) -> Applied:
        result = Applied()
        rows: list[Row] = []
        origins: list[int] = []
        decode, model = self._decoders[share.stream].again, self._model
        records, times = share["record"].tolist(), share["time"].tolist()
        # Key by key, so that each state is unpacked once.
        for index in share["key"].argsort(kind="stable").tolist():
            if repeats.mask[index]:
                continue
            event, time = decode(records[index]), None if times[index] == ABSENT else times[index]
            try:
                verdict = model.apply(state[model.key(event)], event, time)
            except InvalidEvent as refusal:
                result.refused[index] = str(refusal)
                repeats.release(index)
                continue
            if isinstance(verdict, list):
                result.applied += 1
                rows += verdict
                origins += [index] * len(verdict)
            elif isinstance(verdict, Ignored):
                result.ignored[verdict.reason] += 1
            else:
                result.duplicates += 1
        if rows:
            made = arrow_rows(model.ledger, rows)
            result.rows = NewRows(Layout(model.ledger), np.array(origins), {}, made)
        return result

    def restore(self, snapshot: Packed | None) -> KeyStates[S]:
        return KeyStates(self._model.state_type, snapshot)

    def snapshot(self, state: KeyStates[S]) -> Packed:
        return state.snapshot()


_canonical = msgspec.json.Encoder(order="deterministic").encode
