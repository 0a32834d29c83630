"""Reads one stream's files in order, and continues each where it stopped."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from xxhash import xxh3_64

from beliefwax.connectors.formats import Chunk, read_chunks
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.messages import Origin, Records, Tally


class FilePosition(TypedDict):
    records: int
    digest: int
    """Of the records read so far, to notice a file that was written anew."""
    finished: tuple[int, int, int] | None
    """Size and times when the end was reached. While they stand, the file is not opened."""


FilePositions = dict[str, FilePosition]


class FileReader:
    def __init__(self, stream: str, paths: Sequence[Path], saved: FilePositions | None) -> None:
        self._stream = stream
        self._positions = dict(saved or {})
        self._waiting = deque(path for path in paths if not _is_finished(path, self._positions))
        self._open: _Cursor | None = None

    @property
    def done(self) -> bool:
        return self._open is None and not self._waiting

    @property
    def behind(self) -> bool:
        return not self.done

    def poll(self, tally: Tally) -> list[Records]:
        if self._open is None:
            path = self._waiting.popleft()
            self._open = _Cursor(path, self._positions.get(str(path)))
        cursor = self._open
        chunk = cursor.next_chunk()
        self._positions[str(cursor.path)] = cursor.position()
        if chunk is None:
            self._open = None
            return []
        source = str(cursor.path).encode(errors="backslashreplace").decode()
        tally.read(Origin(self._stream, source), len(chunk.values), cursor.line, chunk.bytes_left)
        tally.bytes_read += cursor.bytes_left - chunk.bytes_left
        cursor.bytes_left = chunk.bytes_left
        if not chunk.values:
            return []
        return [Records(self._stream, source, chunk.values, chunk.lines, refused=chunk.refused)]

    def snapshot(self) -> FilePositions:
        return dict(self._positions)

    def committed(self) -> None:
        pass

    def close(self) -> None:
        self._open = None


def unread_bytes(paths: Sequence[Path], saved: Mapping[str, FilePosition]) -> dict[Path, int]:
    """The size of each file that has more to read. Refuses one whose read part has changed."""
    unfinished = [path for path in paths if not _is_finished(path, saved)]
    for path in unfinished:
        _Cursor(path, saved.get(str(path)))
    return {path: path.stat().st_size for path in unfinished}


class _Cursor:
    """An open file, past the records that were read before."""

    def __init__(self, path: Path, saved: FilePosition | None) -> None:
        self.path = path
        self.line = 0
        self._stamp = _stamp(path)
        self.bytes_left = self._stamp[0]
        self._chunks: Iterator[Chunk] = read_chunks(path)
        self._records = 0
        self._digest = xxh3_64()
        self._ended = False
        self._ahead = next(self._chunks, None)
        if saved is not None:
            self._skip(saved)

    def next_chunk(self) -> Chunk | None:
        chunk, self._ahead = self._ahead or next(self._chunks, None), None
        if chunk is None:
            self._ended = True
        else:
            self._pass(chunk, len(chunk.values))
        return chunk

    def position(self) -> FilePosition:
        finished = self._stamp if self._ended else None
        return {"records": self._records, "digest": self._digest.intdigest(), "finished": finished}

    def _pass(self, chunk: Chunk, records: int) -> None:
        if records:
            self._digest.update(b"\n".join(chunk.values[:records]))
            self._digest.update(b"\n")
            self._records += records
            self.line = int(chunk.lines[records - 1])

    def _skip(self, saved: FilePosition) -> None:
        while self._ahead is not None and self._records < saved["records"]:
            chunk = self._ahead
            old = min(len(chunk.values), saved["records"] - self._records)
            self._pass(chunk, old)
            if old == len(chunk.values):
                self._ahead = next(self._chunks, None)
            else:
                refused = {index - old: why for index, why in chunk.refused.items() if index >= old}
                self._ahead = Chunk(
                    chunk.values[old:], chunk.lines[old:], refused, chunk.bytes_left
                )
        if self._digest.intdigest() != saved["digest"]:
            raise BeliefwaxError(
                f"{self.path}: the part that this store has read ({saved['records']:,} records) "
                "has changed, and the new would pile onto the old; start over with --fresh, "
                "or use another --store"
            )


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_finished(path: Path, positions: Mapping[str, FilePosition]) -> bool:
    saved = positions.get(str(path))
    return saved is not None and saved["finished"] == _stamp(path)
