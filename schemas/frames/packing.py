"""From a table in a user's own program to frames."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.frames import MAX_ROWS, MAX_UNPACKED_BYTES
from beliefwax.schemas.frames.headers import contents
from beliefwax.schemas.frames.unpacking import check_schema, joined, plain

_PIECE_ROWS = 2**17
_PIECE_BYTES = 32 * 1024 * 1024
_FILL = 0.95  # rows differ in size, and a part that turns out too large is written twice
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeError)


def pieces(table: Any, stream: str) -> Iterator[pa.RecordBatch]:
    """Its rows in order, with plain types, and few enough at a time to be copied.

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
                if rows >= _PIECE_ROWS or nbytes >= _PIECE_BYTES:
                    yield joined(held, held[0].schema)
                    held, rows, nbytes = [], 0, 0
        if held:
            yield joined(held, held[0].schema)
    except _CONVERSION_ERRORS as error:
        cause = "; ".join(map(str, error.args))
        raise InvalidEvent(f"the frame cannot be written as Arrow: {cause}") from None


def pack(rows: pa.RecordBatch, most_bytes: int) -> Iterator[tuple[bytes, int]]:
    """Frames of these rows, each with its count of them. Only one row alone can be larger."""
    # An estimate, which spares writing them all at once just to learn that they do not fit.
    needed = max(rows.nbytes / most_bytes, len(rows) / MAX_ROWS)
    if needed <= 1 or len(rows) == 1:
        frame = _written(rows)
        needed = max(len(frame) / most_bytes, contents(frame).nbytes / MAX_UNPACKED_BYTES)
        if needed <= 1 or len(rows) == 1:
            yield frame, len(rows)
            return
    parts = min(int(needed / _FILL) + 1, len(rows))
    for start, end in pairwise(np.linspace(0, len(rows), parts + 1).round().astype(int).tolist()):
        yield from pack(rows[start:end], most_bytes)


def _written(rows: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    frame: bytes = sink.getvalue().to_pybytes()
    return frame


def _reader(table: Any) -> pa.RecordBatchReader:
    if isinstance(table, Mapping):
        table = pa.table(dict(_columns(table)))
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(
            f"cannot send a {type(table).__name__} as a frame; give a DataFrame of Polars or "
            "pandas, an Arrow table, or a dict of arrays"
        )
    return pa.RecordBatchReader.from_stream(table)


def _columns(arrays: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A nested dict gives columns such as `emotion.arousal`, and a matrix a list in each row."""
    for key, values in arrays.items():
        name = prefix + key
        if isinstance(values, Mapping):
            yield from _columns(values, f"{name}.")
        elif isinstance(values, str | bytes) or not hasattr(values, "__len__"):
            raise InvalidEvent(f"{name}: expected an array, with a value for each row")
        else:
            try:
                yield name, _array(values)
            except _CONVERSION_ERRORS as error:
                raise InvalidEvent(f"{name}: cannot be written as Arrow: {error}") from None


def _array(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        ends = np.arange(len(values) + 1) * values.shape[1]
        return pa.ListArray.from_arrays(ends, _array(values.ravel()))
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":  # Arrow has no hours or weeks
        values = values.astype("datetime64[us]")
    return values if isinstance(values, pa.ChunkedArray) else pa.array(values, from_pandas=True)
