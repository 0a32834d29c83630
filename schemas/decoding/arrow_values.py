"""Arrow's many types as the few that events have, and as Python values."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefwax.schemas.arrays import Integers

types = pa.types

Mask = NDArray[np.bool_]

_ITEMS_AT_ONCE = 2**20


def is_text(kind: pa.DataType) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_bytes(kind: pa.DataType) -> bool:
    return bool(types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind))


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_nested(kind) and hasattr(kind, "value_field"))


def retyped(kind: pa.DataType, leaf: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with each leaf replaced, with no dictionary, and with one kind of list."""
    if types.is_dictionary(kind):
        return retyped(kind.value_type, leaf)
    if isinstance(kind, pa.BaseExtensionType) and not isinstance(kind, pa.UuidType):
        return retyped(kind.storage_type, leaf)
    if types.is_struct(kind):
        return pa.struct([(field.name, retyped(field.type, leaf)) for field in kind])
    if types.is_map(kind):
        return pa.map_(retyped(kind.key_type, leaf), retyped(kind.item_type, leaf))
    return pa.list_(retyped(kind.value_type, leaf)) if is_list(kind) else leaf(kind)


def simplified(column: pa.Array) -> pa.Array:
    """The same values, with one type each for text, bytes and lists, and with times in UTC."""

    def leaf(kind: pa.DataType) -> pa.DataType:
        if types.is_timestamp(kind) and kind.tz:
            return pa.timestamp(kind.unit, "UTC")
        if is_text(kind) or types.is_null(kind):  # Arrow miscasts a list that holds the null type
            return pa.string()
        return pa.binary() if is_bytes(kind) else kind

    return _cast(column, leaf)


def is_valid(column: pa.Array) -> bool:
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def checked(column: pa.Array) -> pa.Array:
    """As bytes if some of its text is not UTF-8, which Parquet's reader does not check."""
    if is_valid(column):
        return column
    return _cast(column, lambda kind: pa.binary() if is_text(kind) else kind)


def widened(column: pa.Array) -> pa.Array:
    """By way of text, since a cast would make a 32-bit 0.8 into 0.800000011."""
    narrow = (pa.float16(), pa.float32())
    text = _cast(column, lambda kind: pa.string() if kind in narrow else kind)
    return text.cast(retyped(column.type, lambda kind: pa.float64() if kind in narrow else kind))


def python_values(column: pa.Array) -> list[Any]:
    """Times come as text, since Python has no nanoseconds and no year past 9999."""
    column = _cast(widened(column), lambda kind: pa.string() if types.is_temporal(kind) else kind)
    values: list[Any]
    if "map<" not in str(column.type):  # the option for maps makes every type slow
        values = column.to_pylist()
        return values
    try:
        with warnings.catch_warnings(action="ignore"):  # of a map's repeated key; the last wins
            values = column.to_pylist(maps_as_pydicts="lossy")
    except TypeError:  # a map whose keys are nested stays a list of pairs
        values = column.to_pylist()
    return values


def row_bytes(column: pa.Array) -> Integers:
    """About what each value takes once unpacked, found without unpacking it."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return row_bytes(column.storage)
    if types.is_dictionary(kind):
        sizes = np.append(row_bytes(column.dictionary), 0)
        return sizes.take(numbers(column.indices.cast(pa.int32()), -1))
    if types.is_struct(kind):
        return sum(map(row_bytes, column.flatten()), np.zeros(len(column), np.int64))
    if types.is_map(kind):
        column = as_pairs(column)
    if is_list(column.type):
        return _list_bytes(column)
    if is_text(kind) or is_bytes(kind):
        return lengths(column)
    return np.full(len(column), kind.byte_width if types.is_fixed_size_binary(kind) else 1)


def _list_bytes(column: pa.Array) -> Integers:
    counts = lengths(column)
    if counts.sum() > _ITEMS_AT_ONCE:
        if len(column) == 1:  # too large for any record, whatever its items are
            return counts
        half = len(column) // 2
        return np.concatenate([_list_bytes(column[:half]), _list_bytes(column[half:])])
    before = np.cumulative_sum(row_bytes(column.flatten()), include_initial=True)
    return np.diff(before[np.cumulative_sum(counts, include_initial=True)]) + counts


def most_bytes(column: pa.Array) -> int:
    """No `row_bytes` is greater, and this is many times as quick."""
    kind = column.type
    if types.is_dictionary(kind):
        return most_bytes(column.dictionary)
    if types.is_struct(kind):
        return sum(most_bytes(column.field(at)) for at in range(kind.num_fields))
    if types.is_list(kind):
        return int(lengths(column).max(initial=0)) * (1 + most_bytes(column.flatten()))
    is_number = types.is_primitive(kind)
    return 1 if is_number else int(row_bytes(column).max(initial=0))


def lengths(column: pa.Array) -> Integers:
    """Of each list, or in bytes of each text; 0 for null."""
    if is_list(column.type):
        counts = pc.list_value_length(column)
    else:
        is_view = types.is_string_view(column.type) or types.is_binary_view(column.type)
        counts = pc.binary_length(column.cast(pa.large_binary()) if is_view else column)
    return numbers(counts).astype(np.int64)


def numbers(column: pa.Array, for_null: int = 0) -> NDArray[Any]:
    found: NDArray[Any] = (column.fill_null(for_null) if column.null_count else column).to_numpy()
    return found


def mask(flags: pa.Array) -> Mask:
    """False for null."""
    if not flags.true_count:
        return np.zeros(len(flags), np.bool_)
    flags = pc.and_kleene(flags, flags.is_valid()) if flags.null_count else flags
    found: Mask = flags.to_numpy(zero_copy_only=False)
    return found


def nulled(column: pa.Array, is_null: pa.Array) -> pa.Array:
    """A flat column with more nulls. Unlike `if_else`, this copies no values."""
    if not is_null.true_count:
        return column
    if column.offset:
        column = pa.concat_arrays([column])
    is_valid = pc.and_not_kleene(column.is_valid(), is_null)
    return pa.Array.from_buffers(
        column.type, len(column), [is_valid.buffers()[1], *column.buffers()[1:]]
    )


def content(column: pa.Array) -> memoryview:
    """The bytes of a column of `pa.string()` or `pa.binary()`, end to end."""
    _, offsets, data = column.buffers()
    if not len(column) or data is None:
        return memoryview(b"")
    start, end = np.frombuffer(offsets, np.int32)[[column.offset, column.offset + len(column)]]
    return memoryview(data)[start:end]


def as_pairs(column: pa.MapArray) -> pa.ListArray:
    return column.cast(pa.list_(pa.struct([column.type.key_field, column.type.item_field])))


def _cast(column: pa.Array, leaf: Callable[[pa.DataType], pa.DataType]) -> pa.Array:
    kind = retyped(column.type, leaf)
    return column if kind == column.type else column.cast(kind)
