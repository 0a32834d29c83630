"""Prepared records, as columns."""

import pickle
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
    _packed: bytes = b""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name].take(self.rows, axis=0)

    def select(self, which: Indices | slice) -> "Batch":
        return Batch(self.stream, self.arrays, self.labels, self.rows[which])

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the selected rows cross to another process. Bytewax pickles each item twice.
        self._packed = self._packed or _pack(self)
        return _unpack, (self._packed,)


def whole(stream: str, arrays: Arrays, labels: pa.RecordBatch) -> Batch:
    return Batch(stream, arrays, labels, np.arange(labels.num_rows))


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Join whole batches of one stream."""
    first = batches[0]
    if len(batches) == 1:
        return first
    arrays = {name: np.concatenate([b.arrays[name] for b in batches]) for name in first.arrays}
    return whole(first.stream, arrays, pa.concat_batches([batch.labels for batch in batches]))


def _pack(batch: Batch) -> bytes:
    # Plain Arrow pickles are slow, and those of a slice hold its whole parent.
    labels = batch.labels.take(batch.rows).serialize()
    arrays = {name: batch[name] for name in batch.arrays}
    return pickle.dumps((batch.stream, arrays, batch.labels.schema.serialize(), labels), protocol=5)


def _unpack(packed: bytes) -> Batch:
    stream, arrays, schema, labels = pickle.loads(packed)
    return whole(stream, arrays, pa.ipc.read_record_batch(labels, pa.ipc.read_schema(schema)))
