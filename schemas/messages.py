"""What travels between sources, operators and the sink."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa

OUTCOMES = ("applied", "ignored", "duplicates", "dead_letters")


class Signal(Enum):
    TOUCH = "touch"
    """Be snapshotted in this epoch, even if nothing changes."""
    COMMITTED = "committed"
    """Every earlier epoch is durable."""


class Polled:
    """What a poll gives: `Records`, or a table's `TableRows`."""

    stream: str
    source: str
    offsets: NDArray[np.int64]
    partitions: NDArray[np.int64] | None
    rows: NDArray[np.int64] | None
    """Each one's row in its Arrow message. One that came by itself has a negative row."""

    def __len__(self) -> int:
        return len(self.offsets)

    def positions(self, indices: NDArray[np.intp]) -> dict[str, "pa.Array"]:
        """The columns that say where these records came from."""
        import pyarrow as pa

        count, partitions = len(indices), self.partitions
        rows = None if self.rows is None else self.rows[indices]
        return {
            "source": pa.repeat(self.source, count),
            "partition": pa.nulls(count, pa.int64())
            if partitions is None
            else pa.array(partitions[indices]),
            "offset": pa.array(self.offsets[indices]),
            "row": pa.nulls(count, pa.int64()) if rows is None else pa.array(rows, mask=rows < 0),
        }


@dataclass
class Records(Polled):
    """Undecoded records of one stream, from one topic or file, in log order."""

    stream: str
    source: str
    values: list[bytes]
    offsets: NDArray[np.int64]
    partitions: NDArray[np.int64] | None = None
    broker_times: NDArray[np.int64] | None = None
    """Kafka's timestamps, in milliseconds."""
    refused: dict[int, str] = field(default_factory=dict)
    """By index, the reason for each record that its source could not turn into JSON."""
    originals: Mapping[int, bytes] = field(default_factory=dict)
    """By index, the bytes that were read, where `values` has JSON that was made from them."""
    rows: NDArray[np.int64] | None = None

    @property
    def nbytes(self) -> int:
        """An estimate, but for a few records."""
        step = len(self.values) // 256 + 1
        return step * sum(map(len, self.values[::step]))

    def original(self, index: int) -> bytes:
        return self.originals.get(index, self.values[index])

    def accepted(self, refused: Container[int]) -> list[bytes] | None:
        """The original of each record that was not refused."""
        if not refused and not self.originals:
            return self.values
        return [self.original(index) for index in range(len(self)) if index not in refused]


@dataclass
class Events:
    """Decoded events of one stream, in log order."""

    stream: str
    batch: "pa.RecordBatch"
    """The columns of the stream's ledger of events, less those that a shard adds."""
    originals: Sequence[bytes | None] | None = None
    """Each event's record, where it came as bytes: a model may yet refuse it."""

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def nbytes(self) -> int:
        return int(self.batch.nbytes)


class Rows(NamedTuple):
    ledger: str
    batch: "pa.RecordBatch"


class Origin(NamedTuple):
    """A file, or one partition of a topic."""

    stream: str
    source: str
    partition: int | None = None


class Reading(NamedTuple):
    records: int
    offset: int
    lag: int | None


@dataclass
class Counters:
    """Counts on their way to the progress ledger and the metrics."""

    counts: Counter[tuple[str, str, str | None]] = field(default_factory=Counter)
    """Records by stream, outcome (or `warning`) and reason."""
    readings: dict[Origin, Reading] = field(default_factory=dict)
    keys: dict[tuple[str, int], int] = field(default_factory=dict)
    """Keys in state, by model and shard."""
    bytes_read: int = 0
    """Of files, for the progress bar."""

    def count(self, stream: str, outcome: str, records: int, reason: str | None = None) -> None:
        if records:
            self.counts[stream, outcome, reason] += records

    def read(self, origin: Origin, records: int, offset: int, lag: int | None) -> None:
        earlier = self.readings[origin].records if origin in self.readings else 0
        self.readings[origin] = Reading(earlier + records, offset, lag)

    def add(self, later: "Counters") -> None:
        self.counts.update(later.counts)
        self.keys.update(later.keys)
        self.bytes_read += later.bytes_read
        for origin, reading in later.readings.items():
            self.read(origin, *reading)

    def __bool__(self) -> bool:
        return bool(self.counts or self.readings or self.keys)
