"""From a table in a user's own program to Arrow columns of plain types."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np
import pyarrow as pa

from beliefwax.schemas.decoding.arrow_values import checked
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.frames.unpacking import check_schema, joined, plain

_PIECE_ROWS = 2**17
_PIECE_BYTES = 32 * 1024 * 1024
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeError)


def is_table(value: Any) -> bool:
    """A dict with any value that is no array is one event."""
    if isinstance(value, Mapping):
        return bool(value) and all(_is_array(values) for _, values in _columns(value))
    return _is_structured(value) or _is_lazy(value) or hasattr(value, "__arrow_c_stream__")


def pieces(table: Any, stream: str, *, whole: bool = False) -> Iterator[pa.RecordBatch]:
    """Its rows in order: few enough at a time to be copied, or `whole`. None is empty.

    Raises `InvalidEvent` for columns that no frame could have.
    """
    try:
        reader = _reader(table)
        check_schema(reader.schema, stream)
        held: list[pa.RecordBatch] = []
        rows = nbytes = 0
        for batch in reader:
            for start in range(0, len(batch), _PIECE_ROWS):
                part = batch.slice(start, _PIECE_ROWS)
                held.append(pa.record_batch(list(map(plain, part.columns)), part.schema.names))
                rows, nbytes = rows + len(part), nbytes + held[-1].nbytes
                if not whole and (rows >= _PIECE_ROWS or nbytes >= _PIECE_BYTES):
                    yield _piece(held)
                    held, rows, nbytes = [], 0, 0
        if held:
            yield _piece(held)
    except _CONVERSION_ERRORS as error:
        cause = "; ".join(map(str, error.args))
        raise InvalidEvent(f"the frame cannot be written as Arrow: {cause}") from None


def _piece(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    rows = joined(batches, batches[0].schema)
    return pa.record_batch(list(map(checked, rows.columns)), rows.schema.names)


def _reader(table: Any) -> pa.RecordBatchReader:
    if _is_lazy(table):
        table = table.collect()
    elif _is_structured(table) or isinstance(table, Mapping):
        table = pa.table({name: _array(name, values) for name, values in _columns(table)})
    elif not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(
            f"a {type(table).__name__} is no frame; give a DataFrame of Polars or pandas, an Arrow "
            "table, or a dict of arrays"
        )
    return pa.RecordBatchReader.from_stream(table)


def _columns(arrays: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A nested dict gives columns such as `emotion.arousal`."""
    for key in arrays if isinstance(arrays, Mapping) else arrays.dtype.names:
        if isinstance(values := arrays[key], Mapping) or _is_structured(values):
            yield from _columns(values, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", values


def _array(name: str, values: Any) -> Any:
    """A matrix gives a list in each row."""
    if not _is_array(values):
        raise InvalidEvent(f"{name}: expected an array, with a value for each row")
    if isinstance(values, np.ndarray) and values.ndim == 2:
        ends = np.arange(len(values) + 1) * values.shape[1]
        return pa.ListArray.from_arrays(ends, _array(name, values.ravel()))
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":  # Arrow has no hours or weeks
        values = values.astype("datetime64[us]")
    try:
        return values if isinstance(values, pa.ChunkedArray) else pa.array(values, from_pandas=True)
    except _CONVERSION_ERRORS as error:
        raise InvalidEvent(f"{name}: cannot be written as Arrow: {error}") from None


def _is_array(value: Any) -> bool:
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Sized) and not is_scalar


def _is_structured(value: Any) -> bool:
    return isinstance(value, np.ndarray) and bool(value.dtype.names)


def _is_lazy(value: Any) -> bool:
    """Told without loading Polars."""
    return type(value).__name__ == "LazyFrame"
