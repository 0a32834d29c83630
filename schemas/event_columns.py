"""Events as an Arrow batch, and back."""

import struct
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple, force_setattr, replace

from beliefwax.schemas.arrays import packed
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.event_fields import Field, event_columns, fields_of
from beliefwax.schemas.events import Event, Instant, instant_of
from beliefwax.schemas.ledgers import Json
from beliefwax.schemas.tables import ARROW_TYPES

_encoder = msgspec.json.Encoder()


@cache
def event_schema(stream: str) -> pa.Schema:
    columns = event_columns(STREAMS[stream])
    return pa.schema([(column.name, ARROW_TYPES[column.type]) for column in columns])


def to_columns(stream: str, events: Sequence[Event]) -> pa.RecordBatch:
    """Of events that have passed their checks. `time` is the event's own, or null."""
    if not events:
        return pa.RecordBatch.from_pylist([], event_schema(stream))
    arrays = list(_arrays(fields_of(STREAMS[stream]), events))
    return pa.RecordBatch.from_arrays(arrays, schema=event_schema(stream))


def to_events(stream: str, batch: pa.RecordBatch) -> list[Any]:
    """Columns that are no field's are passed over. Times come back as `ms`."""
    return _structs(STREAMS[stream], fields_of(STREAMS[stream]), batch)


def _arrays(fields: Sequence[Field], structs: Sequence[Any]) -> Iterator[pa.Array]:
    names = structs[0].__struct_fields__
    by_name = dict(zip(names, zip(*map(astuple, structs), strict=True), strict=True))
    for field in fields:
        values, kind = by_name[field.name], field.column.type
        if field.members:
            yield from _arrays(field.members, values)
        elif kind is Instant:
            yield _times(values, by_name[field.millis])
        elif _are_null(values):
            yield pa.nulls(len(values), ARROW_TYPES[kind])
        elif kind is Json:
            yield _json_texts(values, field.default)
        elif kind in (int, float):
            yield _numbers(values, kind)
        else:
            yield pa.array(values, ARROW_TYPES[kind])


def _are_null(values: Sequence[Any]) -> bool:
    return values[0] is None and values.count(None) == len(values)


def _numbers(values: Sequence[Any], kind: type) -> pa.Array:
    try:
        buffer = pa.py_buffer(packed(values, "q" if kind is int else "d"))
    except struct.error:  # some are null
        return pa.array(values, ARROW_TYPES[kind])
    return pa.Array.from_buffers(ARROW_TYPES[kind], len(values), [None, buffer])


def _times(times: Sequence[Any], millis: Sequence[float | None]) -> pa.Array:
    kind = ARROW_TYPES[Instant]
    if not _are_null(times):
        return pa.array(list(map(instant_of, repeat("time"), times, millis)), kind)
    given = (
        _numbers(millis, float) if not _are_null(millis) else pa.nulls(len(millis), pa.float64())
    )
    micros = np.rint(np.frombuffer(given.buffers()[1], count=len(given)) * 1000).astype(np.int64)
    return pa.Array.from_buffers(kind, len(given), [given.buffers()[0], pa.py_buffer(micros)])


def _json_texts(values: Sequence[Any], default: Any) -> pa.Array:
    """Null for the default. Lines are encoded in one call, at a third of the cost."""
    lines = _encoder.encode_lines(values)
    ends = np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n")) - np.arange(len(values))
    buffers = np.append(0, ends).astype(np.int32), lines.replace(b"\n", b"")
    texts = pa.StringArray.from_buffers(len(values), *map(pa.py_buffer, buffers))
    if default is msgspec.NODEFAULT or (absent := _encoder.encode(default)) not in lines:
        return texts
    return pc.if_else(pc.equal(texts, absent.decode()), None, texts)


def _structs(kind: Any, fields: Sequence[Field], batch: pa.RecordBatch) -> list[Any]:
    given: dict[str, list[Any]] = {}
    for field in fields:
        if field.members:
            given[field.name] = _structs(type(field.default), field.members, batch)
        elif (column := batch[field.column.name]).null_count < len(column):
            name = field.millis if field.column.type is Instant else field.name
            given[name] = _values(field, column)
    if not given:
        return []
    # Copies of the first are filled a field at a time: keywords would take a dict for each row.
    first = kind(**{name: values[0] for name, values in given.items()})
    structs = list(map(replace, repeat(first, len(batch))))
    for name, values in given.items():
        deque(map(force_setattr, structs, repeat(name), values), maxlen=0)
    return structs


def _values(field: Field, column: pa.Array) -> list[Any]:
    kind = field.column.type
    if kind is Instant:  # a float holds every microsecond up to the year 2255
        return [micros and micros / 1000 for micros in column.view(pa.int64()).to_pylist()]
    values: list[Any] = column.to_pylist()
    if kind is Json:
        decode = _decoder(field.type).decode
        return [field.default if text is None else decode(text) for text in values]
    if kind == tuple[str, ...]:
        return [field.default if items is None else tuple(items) for items in values]
    return values


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)
