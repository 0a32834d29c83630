"""A shard's batch: its events, with what the model has made of them so far."""

import pickle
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
    table: pa.RecordBatch
    """The events' columns, and the model's. The batches of one split have it in common."""
    rows: Indices
    """Each event's row of `table`."""
    _packed: bytes = b""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    def part(self, which: slice | NDArray[np.bool_]) -> "Batch":
        arrays = {name: array[which] for name, array in self.arrays.items()}
        return Batch(self.stream, arrays, self.table, self.rows[which])

    def __reduce__(self) -> tuple[Any, ...]:
        # Only its own rows cross to another process. Bytewax pickles each item twice.
        self._packed = self._packed or _pack(self)
        return _unpack, (self._packed,)


def whole(stream: str, arrays: Arrays, table: pa.RecordBatch) -> Batch:
    return Batch(stream, arrays, table, np.arange(table.num_rows))


def _pack(batch: Batch) -> bytes:
    # Plain Arrow pickles are slow, and those of a slice hold its whole parent.
    table = batch.table.take(batch.rows).serialize()
    schema = batch.table.schema.serialize()
    return pickle.dumps((batch.stream, batch.arrays, schema, table), protocol=5)


def _unpack(packed: bytes) -> Batch:
    stream, arrays, schema, table = pickle.loads(packed)
    return whole(stream, arrays, pa.ipc.read_record_batch(table, pa.ipc.read_schema(schema)))
