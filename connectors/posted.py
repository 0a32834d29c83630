"""Posted records as a source. Every run reads them, so none is left behind by a server's death."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from beliefwax.connectors.store.post_log import Entry, Post, next_entry, segments
from beliefwax.schemas.arrays import Integers
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.frames.packing import to_frame
from beliefwax.schemas.frames.rows import frame_rows
from beliefwax.schemas.messages import Counters, Origin, Records

SOURCE = "(posted)"
"""Their `source` in the ledgers. Their `offset` is their number in the log."""


def to_post(stream: str, records: list[bytes] | pa.RecordBatch) -> Post:
    if isinstance(records, list):
        return Post(stream, len(records), records)
    return Post(stream, len(records), frame=to_frame(records))


def to_batches(entries: Iterable[Entry]) -> Iterator[Records | TableRows]:
    """Each stream's records in their order, and in as few batches as that allows."""
    by_stream = sorted(entries, key=lambda entry: entry.post.stream)
    for (stream, is_frame), run in groupby(
        by_stream, lambda e: (e.post.stream, bool(e.post.frame))
    ):
        if is_frame:
            yield from map(_frame_rows, run)
        else:
            own = list(run)
            values = list(chain.from_iterable(entry.post.records for entry in own))
            yield Records(stream, SOURCE, values, np.concatenate(list(map(_offsets, own))))


def _frame_rows(entry: Entry) -> TableRows:
    columns = pa.ipc.open_stream(entry.post.frame).read_next_batch()
    return frame_rows(entry.post.stream, SOURCE, columns, _offsets(entry))


def _offsets(entry: Entry) -> Integers:
    return np.arange(entry.first, entry.last + 1)


class PostedReader:
    """With `follow`, a server may append more, and the reader is never done."""

    def __init__(self, inbox: Path, position: int | None, *, follow: bool) -> None:
        self.position = position or 0
        self._inbox = inbox
        self._follow = follow
        self._file: BinaryIO | None = None
        self._next: Entry | None = None
        self.look()

    @property
    def done(self) -> bool:
        return not (self._follow or self.behind)

    @property
    def behind(self) -> bool:
        return self._next is not None

    def look(self) -> bool:
        """Whether a post is waiting."""
        while self._next is None or self._next.last <= self.position:
            self._next = self._read()
            if self._next is None:
                return False
        return True

    def poll(self, counters: Counters, enough: Mapping[str, int]) -> list[Records | TableRows]:
        taken, left = [], 1.0
        while self.look() and self._next and left > 0:
            taken.append(entry := self._next)
            left -= entry.post.size / enough[entry.post.stream]
            self.position = entry.last
            counters.read(Origin(entry.post.stream, SOURCE), entry.post.size, entry.last, 0)
        return list(to_batches(taken))

    def snapshot(self) -> int:
        return self.position

    def committed(self) -> None:
        """The server deletes what has been read; where there is none, the leader does."""

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _read(self) -> Entry | None:
        while True:
            if self._file and (entry := next_entry(self._file)):
                return entry
            if not self._later():
                return None
            # A segment is finished once a later one exists, so only now is its end certain.
            if self._file and (entry := next_entry(self._file)):
                return entry
            # A listing may show a segment made meanwhile and miss the one before; a second cannot.
            for segment in self._later()[:1]:
                with suppress(FileNotFoundError):  # it held nothing that is unread
                    opened = segment.open("rb")
                    self.close()
                    self._file = opened

    def _later(self) -> list[Path]:
        current = Path(self._file.name).name if self._file else ""
        return [segment for segment in segments(self._inbox) if segment.name > current]
