"""A shard's batch: its events, with what the model has made of them so far."""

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

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    def part(self, which: slice | NDArray[np.bool_]) -> "Batch":
        arrays = {name: array[which] for name, array in self.arrays.items()}
        return Batch(self.stream, arrays, self.table, self.rows[which])

    def take(self, indices: Indices) -> "Batch":
        """With a table of its own, so that only these rows would cross to another process."""
        arrays = {name: array.take(indices, axis=0) for name, array in self.arrays.items()}
        return whole(self.stream, arrays, self.table.take(self.rows[indices]))


def whole(stream: str, arrays: Arrays, table: pa.RecordBatch) -> Batch:
    return Batch(stream, arrays, table, np.arange(table.num_rows))


def concatenated(batches: list[Batch]) -> Batch:
    """Of one stream's batches, each of which has its whole table."""
    first = batches[0]
    if len(batches) == 1:
        return first
    arrays = {name: np.concatenate([batch[name] for batch in batches]) for name in first.arrays}
    return whole(first.stream, arrays, pa.concat_batches([batch.table for batch in batches]))
