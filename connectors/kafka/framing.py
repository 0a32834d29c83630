"""Avro in Confluent's wire format. JSON in that format needs no registry: the decoder reads it."""

import io
import json
import logging
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from beliefwax.connectors.kafka.settings import REGISTRY_PREFIXES, KafkaSettings
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.normalise import plain, to_json
from beliefwax.schemas.decoding.records import FRAME_BYTES, MAX_RECORD_BYTES, OVERSIZED, Decoder
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent
from beliefwax.schemas.messages import Records

log = logging.getLogger(__name__)

_NO_SUCH_SCHEMA = 40403
_TIMEOUT = 0.05
_RETRY_AFTER = 1.0


@dataclass(frozen=True)
class RegistrySettings:
    url: str = field(repr=False)
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The registry client's. Like the URL, they may hold secrets."""

    def __str__(self) -> str:
        return "the schema registry at " + self.url.rpartition("@")[2]  # with no password

    def client(self) -> Any:
        from confluent_kafka.schema_registry import SchemaRegistryClient

        for name in ("httpx", "httpx2"):  # they log each request's URL
            logging.getLogger(name).setLevel(logging.WARNING)
        config = {**self.properties, "url": self.url, "timeout": 10, "max.retries": 0}
        try:
            return SchemaRegistryClient(config)
        except (ValueError, TypeError, OSError) as error:
            cause = "its URL must begin with http:// or https://" if "url" in str(error) else error
            raise BeliefwaxError(f"{self}: {cause}; check --schema-registry") from None


def registry_settings(kafka: KafkaSettings, url: str) -> RegistrySettings:
    """The registry's part of a properties file, as Confluent's tools write it."""
    ours = {n: value for n, value in kafka.properties.items() if n.startswith(REGISTRY_PREFIXES)}
    properties = {name.removeprefix("schema.registry."): value for name, value in ours.items()}
    properties.pop("basic.auth.credentials.source", None)  # Java's clients need it; ours has none
    registry = RegistrySettings(url, properties)
    registry.client()
    return registry


class Registry:
    """Schemas by id. They are fetched on a thread, so that a silent registry holds up no epoch."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._client: Any = None
        self._schemas: dict[bytes, Any] = {}
        """By frame: a parsed Avro schema, None for JSON, or the refusal for its records."""
        self._fetching: threading.Thread | None = None
        self._failure: BeliefwaxError | None = None
        self._is_down = False
        self._decoders = {stream: Decoder(event) for stream, event in STREAMS.items()}

    def knows(self, values: Iterable[bytes | None]) -> bool:
        """Whether every schema that these values name is at hand. If not, ask again later."""
        frames = {value[:FRAME_BYTES] for value in values if value and _is_framed(value)}
        if missing := frames - self._schemas.keys():
            if self._fetching is None or not self._fetching.is_alive():
                self._fetching = threading.Thread(target=self._fetch, args=(missing,), daemon=True)
                self._fetching.start()
                self._fetching.join(0 if self._is_down else _TIMEOUT)
            if self._failure is not None:
                raise self._failure
        return frames <= self._schemas.keys()

    def decoded(self, records: Records, *, is_mapped: bool = False) -> Records:
        """With JSON in place of Avro. A record that is refused keeps its own bytes."""
        if min(records.values, default=b"") >= b"\1":  # none is framed
            return records
        rendered, refused = {}, {}
        for index, value in enumerate(records.values):
            try:
                if (as_json := self.as_json(value)) is not value:
                    if not is_mapped:
                        self._decoders[records.stream].one(as_json)
                    rendered[index] = as_json
            except InvalidEvent as refusal:
                refused[index] = str(refusal)
        values = [rendered.get(index, value) for index, value in enumerate(records.values)]
        return replace(records, values=values, refused=refused)

    def as_json(self, value: bytes) -> bytes:
        """Any other value comes back as it is. Raises `InvalidEvent`."""
        schema = self._schemas[value[:FRAME_BYTES]] if _is_framed(value) else None
        if schema is None:
            return value
        if isinstance(schema, InvalidEvent):
            raise InvalidEvent(*schema.args)
        if len(value) > MAX_RECORD_BYTES:
            raise InvalidEvent(OVERSIZED)
        from fastavro import schemaless_reader

        payload = io.BytesIO(value[FRAME_BYTES:])
        try:
            as_json = to_json(plain(schemaless_reader(payload, schema)))
        except Exception:  # fastavro raises whatever the wrong bytes happen to cause
            as_json = None
        if as_json is None or payload.read(1):
            raise InvalidEvent(f"not valid Avro for its schema, which has the id {_id(value)}")
        return as_json

    def _fetch(self, frames: set[bytes]) -> None:
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        try:
            self._client = self._client or self._settings.client()
            for frame in frames:
                self._schemas[frame] = self._schema(_id(frame))
        except Exception as error:
            status = error.http_status_code if isinstance(error, SchemaRegistryError) else None
            if status in (401, 403):
                self._failure = BeliefwaxError(
                    f"{self._settings} refused access (HTTP {status}); "
                    "put basic.auth.user.info=USER:PASSWORD in the file of --kafka-config"
                )
            elif not self._is_down:
                cause = f"HTTP {status}" if status else type(error).__name__
                log.warning("Waiting for %s (%s); nothing is lost.", self._settings, cause)
            self._is_down = True
            time.sleep(_RETRY_AFTER)
        else:
            if self._is_down:
                log.info("Going on: %s answers again.", self._settings)
            self._is_down = False

    def _schema(self, number: int) -> Any:
        from confluent_kafka.schema_registry.error import SchemaRegistryError
        from fastavro import parse_schema

        try:
            schema = self._client.get_schema(number)
        except SchemaRegistryError as error:
            if error.error_code != _NO_SUCH_SCHEMA:
                raise
            return InvalidEvent(f"its schema, with the id {number}, is not in the registry")
        if schema.schema_type == "JSON":
            return None
        if schema.schema_type not in (None, "AVRO"):
            return InvalidEvent(f"its schema is {schema.schema_type}; send Avro or JSON")
        texts, named = dict.fromkeys(self._texts(schema)), dict[str, Any]()
        try:
            return [parse_schema(json.loads(text), named) for text in texts][-1]
        except Exception as error:
            return InvalidEvent(f"its schema, with the id {number}, is not valid Avro: {error}")

    def _texts(self, schema: Any) -> Iterable[str]:
        """The schema's text, after those of the schemas that it refers to."""
        for reference in schema.references or ():
            version = self._client.get_version(reference.subject, reference.version, True)
            yield from self._texts(version.schema)
        yield schema.schema_str


def _is_framed(value: bytes) -> bool:
    return len(value) > FRAME_BYTES and value[0] == 0


def _id(value: bytes) -> int:
    return int.from_bytes(value[1:FRAME_BYTES])
