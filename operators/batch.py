"""Prepared records, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Arrays = dict[str, NDArray[Any]]

ABSENT = np.iinfo(np.int64).min
"""Null in a NumPy column of times or ticks. It is below every real value."""


@dataclass(slots=True)
class Batch:
    """A selection of rows from columns that many batches may share.

    Splitting among shards copies nothing: each value is gathered once, when it is read.
    """

    stream: str
    arrays: Arrays
    """What the model computes with."""
    labels: pa.RecordBatch
    """What is only copied into ledger rows."""
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name].take(self.rows, axis=0)

    def select(self, which: Indices | slice) -> "Batch":
        return Batch(self.stream, self.arrays, self.labels, self.rows[which])

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the selected rows cross to another process.
        arrays = {name: self[name] for name in self.arrays}
        return _unpack, (self.stream, arrays, _pack(self.labels.take(self.rows)))


def whole(stream: str, arrays: Arrays, labels: pa.RecordBatch) -> Batch:
    return Batch(stream, arrays, labels, np.arange(labels.num_rows))


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Join whole batches of one stream."""
    first = batches[0]
    if len(batches) == 1:
        return first
    arrays = {name: np.concatenate([b.arrays[name] for b in batches]) for name in first.arrays}
    return whole(first.stream, arrays, pa.concat_batches([batch.labels for batch in batches]))


def _pack(labels: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, labels.schema) as writer:
        writer.write_batch(labels)
    packed: bytes = sink.getvalue().to_pybytes()
    return packed


def _unpack(stream: str, arrays: Arrays, packed: bytes) -> Batch:
    return whole(stream, arrays, pa.ipc.open_stream(packed).read_next_batch())
