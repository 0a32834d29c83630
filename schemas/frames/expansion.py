"""How many bytes a column's dictionaries, runs and views stand for, without unpacking them.

Even validating views takes time in proportion to that. So the columns here have passed only the
check of their buffers' lengths, and whatever those buffers hold may be wrong.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from beliefwax.schemas.decoding import arrow_values
from beliefwax.schemas.frames.headers import VALUE_BYTES


def expanded_bytes(column: pa.Array) -> float:
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return expanded_bytes(column.storage)
    if types.is_dictionary(kind):
        sizes = _sizes(column.dictionary)
        indices = _buffer(column, kind.index_type.to_pandas_dtype()).astype(np.intp)
        return float(sizes.sum() + sizes.take(indices, mode="clip").sum()) if len(sizes) else 0
    if types.is_run_end_encoded(kind):
        ends = _buffer(column.run_ends, kind.run_end_type.to_pandas_dtype())
        runs = np.abs(np.diff(ends.astype(np.float64).clip(0, len(column)), prepend=0))
        sizes = _sizes(column.values)
        return float(sizes.sum() + sizes[: len(runs)] @ runs)
    if types.is_struct(kind):
        return sum(expanded_bytes(column.field(at)) for at in range(kind.num_fields))
    if kind.num_fields:
        return expanded_bytes(column.values)
    return float(_sizes(column).sum()) if _is_view(kind) else 0


def _sizes(flat: pa.Array) -> NDArray[np.float64]:
    """Of each value. One that is null counts as whatever its slot holds."""
    kind = flat.type
    sizes: NDArray[Any]
    if _is_view(kind):
        sizes = _buffer(flat, np.uint32, 4 * len(flat))[::4]
    elif arrow_values.is_text(kind) or arrow_values.is_bytes(kind):
        width = np.int32 if kind in (pa.string(), pa.binary()) else np.int64
        sizes = np.abs(np.diff(_buffer(flat, width, len(flat) + 1).astype(np.float64)))
    else:
        sizes = np.full(len(flat), 0 if types.is_null(kind) else kind.bit_width // 8)
    return sizes.astype(np.float64) + VALUE_BYTES


def _buffer(column: pa.Array, dtype: Any, count: int | None = None) -> NDArray[Any]:
    if not len(column):
        return np.zeros(0, dtype)
    return np.frombuffer(column.buffers()[1], dtype, len(column) if count is None else count)


def _is_view(kind: pa.DataType) -> bool:
    return bool(types.is_string_view(kind) or types.is_binary_view(kind))
