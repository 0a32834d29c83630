"""Prepared records, as columns."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefwax.schemas.arrays import Indices

Arrays = dict[str, NDArray[Any]]


@dataclass(slots=True)
class Batch:
    stream: str
    arrays: Arrays
    """What the model computes with."""
    labels: pa.RecordBatch
    """What is only copied into ledger rows. The shares of one turn have theirs in common."""
    rows: Indices
    """Each record's row of `labels`."""
    _packed: bytes = b""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    def part(self, start: int, end: int) -> "Batch":
        arrays = {name: array[start:end] for name, array in self.arrays.items()}
        return Batch(self.stream, arrays, self.labels, self.rows[start:end])

    def __reduce__(self) -> tuple[Any, ...]:
        # Only its own labels cross to another process. Bytewax pickles each item twice.
        self._packed = self._packed or _pack(self)
        return _unpack, (self._packed,)


def whole(stream: str, arrays: Arrays, labels: pa.RecordBatch) -> Batch:
    return Batch(stream, arrays, labels, np.arange(labels.num_rows))


def sorted_by(ranks: NDArray[np.uint8], batches: Sequence[Batch]) -> Batch:
    """Join whole batches of one stream, and sort the records by their ranks, stably."""
    first, order = batches[0], ranks.argsort(kind="stable")
    arrays = {
        name: np.concatenate([batch[name] for batch in batches]).take(order, axis=0)
        for name in first.arrays
    }
    return Batch(first.stream, arrays, pa.concat_batches([b.labels for b in batches]), order)


def _pack(batch: Batch) -> bytes:
    # Plain Arrow pickles are slow, and those of a slice hold its whole parent.
    labels = batch.labels.take(batch.rows).serialize()
    schema = batch.labels.schema.serialize()
    return pickle.dumps((batch.stream, batch.arrays, schema, labels), protocol=5)


def _unpack(packed: bytes) -> Batch:
    stream, arrays, schema, labels = pickle.loads(packed)
    return whole(stream, arrays, pa.ipc.read_record_batch(labels, pa.ipc.read_schema(schema)))
