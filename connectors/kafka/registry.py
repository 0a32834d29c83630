"""Records whose schema is in a registry. Framed JSON needs none: the decoder reads it."""

import logging
import threading
import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from beliefwax.connectors.kafka.registry_client import (
    RegistryClient,
    RegistryDown,
    RegistrySettings,
)
from beliefwax.connectors.kafka.wire import frame_of, schema_id
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, OVERSIZED
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent
from beliefwax.schemas.messages import Records

if TYPE_CHECKING:
    from beliefwax.connectors.kafka.avro import AvroSchema

log = logging.getLogger(__name__)

_BRIEF_WAIT = 0.05
_RETRY_AFTER = 1.0
_SILENT_AFTER = 3.0


class Registry:
    """Schemas by id. They are fetched on a thread, so that a silent registry holds up no epoch."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._client = RegistryClient(settings)
        self._schemas: dict[bytes, AvroSchema | str | None] = {}
        """By frame: an Avro schema, None for JSON, or the reason to refuse its records."""
        self._fetching: threading.Thread | None = None
        self._asked_at: float | None = None
        self._failure: BeliefwaxError | None = None
        self._is_down = False

    @property
    def reachable(self) -> bool:
        """False while records wait for a schema that it has failed, or is slow, to give."""
        asked_at = self._asked_at
        is_silent = asked_at is not None and time.monotonic() > asked_at + _SILENT_AFTER
        return not (self._is_down or is_silent)

    def knows(self, values: Iterable[bytes | None]) -> bool:
        """Whether every schema that these values name is at hand. If not, ask again later."""
        frames = set(map(frame_of, filter(None, values))) - {b""}
        if missing := frames - self._schemas.keys():
            if self._fetching is None or not self._fetching.is_alive():
                self._fetching = threading.Thread(target=self._fetch, args=(missing,), daemon=True)
                self._fetching.start()
                self._fetching.join(0 if self._is_down else _BRIEF_WAIT)
            if self._failure is not None:
                raise self._failure
        return frames <= self._schemas.keys()

    def decoded(self, records: Records, *, is_mapped: bool = False) -> Records:
        """With JSON in place of Avro. A map may use any field; an event has its own."""
        if min(records.values, default=b"") >= b"\2":  # none is framed
            return records
        fields = None if is_mapped else set(STREAMS[records.stream].__struct_encode_fields__)
        values, refused = records.values.copy(), dict(records.refused)
        for index, value in enumerate(records.values):
            try:
                values[index] = self.as_json(value, fields)
            except InvalidEvent as refusal:
                refused[index] = str(refusal)
        originals = dict(enumerate(records.values))
        return replace(records, values=values, refused=refused, originals=originals)

    def as_json(self, value: bytes, fields: Collection[str] | None = None) -> bytes:
        """A value with no frame comes back as it is. Raises `InvalidEvent`."""
        if not (frame := frame_of(value)):
            return value
        schema, payload = self._schemas[frame], value[len(frame) :]
        if schema is None:
            return payload
        if isinstance(schema, str):
            raise InvalidEvent(schema)
        if len(payload) > MAX_RECORD_BYTES:
            raise InvalidEvent(OVERSIZED)
        try:
            return schema.to_json(payload, fields)
        except Exception:
            raise InvalidEvent(
                f"not valid Avro for its schema, which has the id {schema_id(frame)}"
            ) from None

    def _fetch(self, frames: set[bytes]) -> None:
        try:
            for frame in frames:
                self._asked_at = time.monotonic()
                self._schemas[frame] = self._schema(frame)
        except BeliefwaxError as failure:
            self._failure = failure
        except RegistryDown as cause:
            if not self._is_down:
                log.warning("Waiting for %s (%s); nothing is lost.", self._settings, cause)
            self._is_down = True
            time.sleep(_RETRY_AFTER)
        else:
            if self._is_down:
                log.info("Going on: %s answers again.", self._settings)
            self._is_down, self._asked_at = False, None

    def _schema(self, frame: bytes) -> "AvroSchema | str | None":
        from beliefwax.connectors.kafka.avro import AvroSchema  # most runs need no fastavro

        try:
            kind, texts = self._client.schema(schema_id(frame))
        except InvalidEvent as lacking:
            return str(lacking)
        if kind != "AVRO":
            return None if kind == "JSON" else f"its schema is {kind}; send Avro or JSON"
        try:
            return AvroSchema(texts)
        except Exception as error:
            return f"its schema, with the id {schema_id(frame)}, is not valid Avro: {error}"
