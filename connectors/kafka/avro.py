"""Avro to JSON, so that the one decoder judges it.

fastavro checks and converts every field, and one that we never use could sink the record. So it
gets the schema without defaults, which only a reader's schema needs, and with logical types whose
conversion cannot fail.
"""

import io
import json
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.normalise import plain, to_json
from beliefwax.schemas.events import EPOCH

_OURS = "beliefwax."  # fastavro's table of conversions is global, so ours get names of their own
_PER_SECOND = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}
_MILLISECOND_FIELDS = {
    name
    for event in STREAMS.values()
    for name in event.__struct_encode_fields__
    if name.rpartition("_")[2] == "ms"
}


class AvroSchema:
    def __init__(self, texts: Iterable[str]) -> None:
        """The schema's text comes last, after those that it refers to."""
        named: dict[str, Any] = {}
        for text in texts:
            self._parsed = parse_schema(json.loads(text, object_hook=_relaxed), named)

    def to_json(self, payload: bytes, fields: Collection[str] | None = None) -> bytes:
        """With just these `fields`, if given. Raises whatever wrong bytes happen to cause."""
        stream = io.BytesIO(payload)
        record = schemaless_reader(stream, self._parsed, handle_unicode_errors="surrogateescape")
        if stream.read(1):
            raise ValueError("bytes are left over")
        if isinstance(record, dict):
            if fields is not None:
                record = {name: value for name, value in record.items() if name in fields}
            for name in _MILLISECOND_FIELDS:
                if isinstance(record.get(name), datetime):
                    record[name] = (record[name] - EPOCH) / timedelta(milliseconds=1)
        return to_json(plain(record))


def _relaxed(node: dict[str, Any]) -> dict[str, Any]:
    node.pop("default", None)
    if "logicalType" in node:
        node["logicalType"] = f"{_OURS}{node['logicalType']}"
    return node


def _moment(per_second: int, count: int, *_: object) -> datetime:
    """One outside the calendar, such as the largest long for "never", becomes its nearer end."""
    try:
        return EPOCH + timedelta(microseconds=count * 10**6 // per_second)
    except OverflowError:
        return (datetime.max if count > 0 else datetime.min).replace(tzinfo=UTC)


def _date(days: int, *_: object) -> date:
    return _moment(1, days * 86_400).date()


def _uuid(data: bytes, *_: object) -> str:
    return str(UUID(bytes=data))


def _or_as_stored(convert: Callable[..., Any], data: Any, *schemas: object) -> Any:
    """Avro's specification has a reader ignore a logical type that is not valid."""
    with suppress(ArithmeticError, LookupError, TypeError, ValueError):
        return convert(data, *schemas)
    return data


# A uuid on a string is not listed: it stays the text that JSON would have carried.
_CONVERSIONS: dict[tuple[str, str], Callable[..., Any]] = {
    ("int", "date"): _date,
    ("fixed", "uuid"): _uuid,
    **{
        ("long", f"{zone}timestamp-{unit}"): partial(_moment, per_second)
        for zone in ("", "local-")
        for unit, per_second in _PER_SECOND.items()
    },
    **{
        (kind, name): LOGICAL_READERS[f"{kind}-{name}"]
        for kind, name in [
            ("bytes", "decimal"),
            ("fixed", "decimal"),
            ("int", "time-millis"),
            ("long", "time-micros"),
        ]
    },
}
LOGICAL_READERS.update(
    (f"{kind}-{_OURS}{name}", partial(_or_as_stored, convert))
    for (kind, name), convert in _CONVERSIONS.items()
)
