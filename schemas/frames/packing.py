"""From columns to frames that fit a message."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from beliefwax.schemas.frames import MAX_ROWS, MAX_UNPACKED_BYTES
from beliefwax.schemas.frames.headers import contents

_FILL = 0.95  # rows differ in size, and a part that turns out too large is written twice


def pack(rows: pa.RecordBatch, most_bytes: int) -> Iterator[tuple[bytes, int]]:
    """Frames of these rows, each with its count of them. Only one row alone can be larger."""
    # An estimate, which spares writing them all at once just to learn that they do not fit.
    needed = max(rows.nbytes / most_bytes, len(rows) / MAX_ROWS)
    if needed <= 1 or len(rows) == 1:
        frame = to_frame(rows)
        needed = max(len(frame) / most_bytes, contents(frame).nbytes / MAX_UNPACKED_BYTES)
        if needed <= 1 or len(rows) == 1:
            yield frame, len(rows)
            return
    parts = min(int(needed / _FILL) + 1, len(rows))
    for start, end in pairwise(np.linspace(0, len(rows), parts + 1).round().astype(int).tolist()):
        yield from pack(rows[start:end], most_bytes)


def to_frame(rows: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    frame: bytes = sink.getvalue().to_pybytes()
    return frame
