"""From a frame's bytes to sound columns of plain types. Each size is known before it is made."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from beliefwax.schemas.decoding import arrow_values
from beliefwax.schemas.decoding.layout import Layout
from beliefwax.schemas.decoding.matched import leaves
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.frames import MAX_ROWS, MAX_UNPACKED_BYTES
from beliefwax.schemas.frames.expansion import expanded_bytes
from beliefwax.schemas.frames.headers import contents

_OPTIONS = pa.ipc.IpcReadOptions(
    use_threads=False, ensure_alignment=pa.ipc.Alignment.DataTypeSpecific
)
_UNREAD = (pa.UnionType, pa.ListViewType, pa.LargeListViewType, pa.RunEndEncodedType)
_TOO_MANY_ROWS = f"the frame has more than the limit of {MAX_ROWS:,} rows; send several"
_TOO_LARGE = f"the frame unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB"


class _Conversion(NamedTuple):
    schema: pa.Schema
    """Of the result."""
    changed: list[int]
    """The columns whose type is not plain."""


def unpack(frame: bytes, stream: str | None) -> pa.RecordBatch:
    """`stream` is None under a map, where columns are not fields.

    Raises `InvalidEvent` for a frame that is refused whole. Rows are judged when they are decoded.
    """
    schema, rows, nbytes = contents(frame)
    if rows > MAX_ROWS:
        raise InvalidEvent(_TOO_MANY_ROWS)
    if nbytes > MAX_UNPACKED_BYTES:
        raise InvalidEvent(_TOO_LARGE)
    try:
        conversion = _conversion(schema, stream)
        batches = list(pa.ipc.open_stream(frame, options=_OPTIONS))
        for batch in batches:
            batch.validate()  # that each buffer is long enough to be measured
            nbytes += int(sum(expanded_bytes(batch.column(at)) for at in conversion.changed))
            if nbytes > MAX_UNPACKED_BYTES:
                raise InvalidEvent(_TOO_LARGE)
        return joined([_converted(batch, conversion) for batch in batches], conversion.schema)
    except InvalidEvent:
        raise
    except Exception as error:  # of any kind, since an extension type runs its library's code
        cause = " ".join(str(error).split())[:160]
        raise InvalidEvent(f"the Arrow stream is damaged: {cause}") from None


def joined(batches: list[pa.RecordBatch], schema: pa.Schema) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    return pa.concat_batches(batches or [pa.RecordBatch.from_pylist([], schema)])


def plain(column: pa.Array) -> pa.Array:
    """With no dictionary, run or view, and with one type each for text, bytes and lists."""
    if types.is_run_end_encoded(column.type):
        runs = pa.RunEndEncodedArray.from_arrays(column.run_ends, plain(column.values))
        return pc.run_end_decode(runs.slice(column.offset, len(column)))
    for kind in _casts(column.type):
        column = column.cast(kind)
    return column


def check_schema(schema: pa.Schema, stream: str | None) -> None:
    """Raises `InvalidEvent` unless each row of such a frame can be read in just one way."""
    for field in schema:
        if unread := next(_unread_types(field.type, is_column=True), None):
            raise InvalidEvent(f"{field.name}: Arrow's {str(unread)[:80]} is not read; cast it")
    names = [name for name, _ in leaves(stream, schema)]
    for listed in schema.names, names:
        if len(set(listed)) < len(listed):
            twice = next(name for name in listed if listed.count(name) > 1)
            raise InvalidEvent(f"two columns are named `{twice}`; remove or rename one")
    if clash := stream and Layout(stream, names).clash():
        raise InvalidEvent(
            "the columns `{}` and `{}` fill the same field; remove or rename one".format(*clash)
        )


@lru_cache(maxsize=64)
def _conversion(message: bytes, stream: str | None) -> _Conversion:
    given = pa.ipc.read_schema(pa.py_buffer(message))
    check_schema(given, stream)
    schema = pa.schema((field.name, plain(pa.nulls(0, field.type)).type) for field in given)
    changed = [at for at, kind in enumerate(given.types) if kind != schema.types[at]]
    return _Conversion(schema, changed)


def _converted(batch: pa.RecordBatch, conversion: _Conversion) -> pa.RecordBatch:
    batch.validate(full=True)
    columns = batch.columns
    for at in conversion.changed:
        columns[at] = plain(columns[at])
    return pa.RecordBatch.from_arrays(columns, schema=conversion.schema)


@lru_cache(maxsize=256)
def _casts(kind: pa.DataType) -> list[pa.DataType]:
    # Arrow cannot look up a view in a dictionary, and that is what Polars' categories are.
    steps = [_with_plain_dictionaries(kind)] if "dictionary<" in str(kind) else []
    steps.append(arrow_values.simplified(pa.nulls(0, steps[0] if steps else kind)).type)
    return [step for step in steps if step != kind]


def _with_plain_dictionaries(kind: pa.DataType) -> pa.DataType:
    if types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, plain(pa.nulls(0, kind.value_type)).type)
    if types.is_struct(kind):
        return pa.struct((field.name, _with_plain_dictionaries(field.type)) for field in kind)
    if types.is_map(kind):
        return pa.map_(*map(_with_plain_dictionaries, (kind.key_type, kind.item_type)))
    if arrow_values.is_list(kind):
        return pa.list_(_with_plain_dictionaries(kind.value_type))
    return pa.string() if types.is_null(kind) else kind


def _unread_types(kind: pa.DataType, *, is_column: bool = False) -> Iterator[pa.DataType]:
    if isinstance(kind, pa.BaseExtensionType):
        yield from _unread_types(kind.storage_type)
    elif types.is_dictionary(kind) or (is_column and types.is_run_end_encoded(kind)):
        values = kind.value_type
        if values.num_fields or isinstance(values, pa.BaseExtensionType | pa.DictionaryType):
            yield kind
        yield from _unread_types(values)
    elif isinstance(kind, _UNREAD) or types.is_interval(kind) or _has_vast_scale(kind):
        yield kind
    else:
        for at in range(kind.num_fields):
            yield from _unread_types(kind.field(at).type)


def _has_vast_scale(kind: pa.DataType) -> bool:
    """A decimal has 76 digits at most, but Arrow checks only its precision."""
    return bool(types.is_decimal(kind) and abs(kind.scale) > 76)
