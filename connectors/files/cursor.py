"""One file, continued where a store stopped reading it."""

from functools import lru_cache
from pathlib import Path
from typing import TypedDict

from xxhash import xxh3_64

from beliefwax.connectors.files.formats import Chunk, FileRecords
from beliefwax.connectors.files.formats.chunks import InputFile
from beliefwax.connectors.files.formats.content import BLOCK_BYTES

FileStat = tuple[int, int, int]

_CHECKED_BYTES = 512 * 1024 * 1024


class FilePosition(TypedDict):
    records: int
    digest: int
    """Of the records read so far, to notice a file that was written anew."""
    finished: FileStat | None
    """Size and times when all of it was read. While they stand, the file is not opened."""


def stat_of(path: Path) -> FileStat:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=4096)
def check_readable(path: Path, stream: str, stamp: FileStat) -> None:
    """Raise what the start of the file shows to be wrong with it, or what unpacking it does."""
    with FileRecords(InputFile(path, stream)) as records:
        while (chunk := records.next_chunk()) and not chunk.values:
            if stamp[0] - chunk.bytes_left > 2 * BLOCK_BYTES or records.content.is_compressed:
                break
        for _ in range(_CHECKED_BYTES // BLOCK_BYTES if records.content.is_compressed else 0):
            if not records.content.read():
                break


class Cursor:
    """Gives the records that come after `saved`, once those before it are found unchanged."""

    def __init__(
        self, origin: InputFile, saved: FilePosition | None, *, follow: bool = False
    ) -> None:
        self.origin = origin
        self.line = 0
        self._stamp: FileStat | None = stat_of(origin.path)
        self.bytes_left = self._stamp[0]
        self._file = FileRecords(origin, follow=follow)
        self._rest: Chunk | None = None
        self._to_check = saved
        self._records = 0
        self._digest = xxh3_64()
        self._finished: FileStat | None = None

    @property
    def is_checking(self) -> bool:
        return self._to_check is not None

    def next_chunk(self, at_most: int) -> Chunk | None:
        chunk, self._rest = self._rest or self._read(), None
        if chunk is not None and len(chunk.values) > at_most:
            chunk, self._rest = chunk.first(at_most, self.bytes_left), chunk.after(at_most)
        if chunk is None:
            self._finished = None if self._file.holds_back else self._stamp
            self.close()
        else:
            self._pass(chunk, len(chunk.values))
        return chunk

    def resume(self) -> bool:
        """Get ready for what was appended, unless the file has to be read from its start."""
        self._finished = self._stamp = None  # so the next run compares all of it
        if self._file.may_grow and self._file.content.has_only_grown():
            return True
        self.close()
        return False

    def position(self) -> FilePosition:
        digest = self._digest.intdigest()
        reached = FilePosition(records=self._records, digest=digest, finished=self._finished)
        return self._to_check or reached

    def close(self) -> None:
        self._file.content.close()

    def _read(self) -> Chunk | None:
        chunk = self._file.next_chunk()
        if chunk is None and self._to_check and self._file.may_grow:
            # A run that did not follow may have read a last row that has no line break.
            self._file.may_grow = False
            chunk = self._file.next_chunk()
        return chunk if self._to_check is None else self._skip(self._to_check, chunk)

    def _pass(self, chunk: Chunk, records: int) -> None:
        if records:
            self._digest.update(b"\n".join(chunk.values[:records]))
            self._digest.update(b"\n")
            self._records += records
            self.line = int(chunk.lines[records - 1])

    def _skip(self, saved: FilePosition, chunk: Chunk | None) -> Chunk | None:
        if chunk is not None:
            old = min(len(chunk.values), saved["records"] - self._records)
            self._pass(chunk, old)
            chunk = chunk.after(old)
        if chunk is None or self._records == saved["records"]:
            if self._digest.intdigest() != saved["digest"]:
                raise self.origin.error(
                    f"the part that this store has read ({saved['records']:,} records) has "
                    "changed, and the new would pile onto the old; start over with --fresh, "
                    "or use another --store"
                )
            self._to_check = None
        return chunk
