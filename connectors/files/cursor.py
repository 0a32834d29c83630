"""One file, continued where a store stopped reading its content."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from xxhash import xxh3_64_intdigest

from beliefwax.connectors.files.formats import AnyChunk, Digest, FileRecords
from beliefwax.connectors.files.formats.chunks import Incomplete, InputFile
from beliefwax.connectors.files.formats.content import Replaced
from beliefwax.connectors.files.positions import FilePosition, FilePositions, FileStat, stat_of
from beliefwax.connectors.files.prefixes import Checksums
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.wording import counted

KEEP_BOTH = "restore it and put new records in a file of their own, or use another --store"


def identity_of(origin: InputFile, first: AnyChunk) -> int:
    """Its first record and its partition: equal rows of two partitions are different data."""
    if not origin.constants:
        return first.identity()
    return xxh3_64_intdigest(repr(sorted(origin.constants.items())).encode(), first.identity())


def digest_of(origin: InputFile, records: int) -> int | None:
    """Of a file's first records. None if it has fewer."""
    digest = Digest()
    with FileRecords(replace(origin, say=lambda message: None)) as file:
        while records and (chunk := file.next_chunk()) is not None:
            if size := min(records, chunk.size):
                digest.update(chunk.first(size, 0))
                records -= size
    return None if records else digest.value()


class Cursor:
    """Gives a file's records from its start, and says which of them are new to the store.

    It looks at the position before each chunk, since a copy of the file may have moved that on.
    """

    def __init__(
        self,
        origin: InputFile,
        identity: int,
        stat: FileStat,
        positions: FilePositions,
        alike: Callable[[], Iterable[InputFile]],
        *,
        follow: bool,
    ) -> None:
        """`alike` gives other files of this identity."""
        self.identity = identity
        self.records = self.line = 0
        self.bytes_left = stat[0]
        self.is_new = False
        """Of the latest chunk. A chunk is never part old and part new."""
        self._stat = stat
        self._positions = positions
        self._alike = alike
        self.origin = replace(origin, format_1=self.position["format_1"] if self.saved else False)
        self._file = FileRecords(self.origin, follow=follow)
        self._rest: AnyChunk | None = None
        self._digest = Digest()
        self._checksums = Checksums()
        self._was_resumed = False

    @property
    def saved(self) -> int:
        """How many of its records the store has."""
        position = self._positions.contents.get(self.identity)
        return position["records"] if position else 0

    @property
    def position(self) -> FilePosition:
        return self._positions.contents[self.identity]

    def next_chunk(self, at_most: int) -> AnyChunk | None:
        """None at the end. Raises once the records that the store has prove to be other ones."""
        old = self.saved - self.records if self.saved > self.records else 0
        chunk, self._rest = self._read(old) if self._rest is None else self._rest, None
        if chunk is None:
            self.close()
            if old:
                self._check_is_older_copy()
            return None
        self.is_new, size = not old, old or at_most
        if chunk.size > size:
            chunk, self._rest = chunk.first(size, self.bytes_left), chunk.after(size)
        self.bytes_left = chunk.bytes_left
        if chunk.size:
            self._pass(chunk)
        if old and old == chunk.size:
            self._check_is_unchanged()
        return chunk

    def save(self, **more: Any) -> None:
        """Move the store's position to here."""
        blank = FilePosition(
            path="", records=0, digest=0, map="", types={}, sorting=None, format_1=False
        )
        here = {"path": str(self.origin.path), "records": self.records}
        position: Any = self._positions.contents.get(self.identity, blank)
        self._positions.contents[self.identity] = (
            position | here | {"digest": self._digest.value()} | more
        )
        self._checksums.keep(self._positions.prefixes, self.identity)

    def finish(self) -> None:
        """Note that all of it is read. After a resume it is not: the next run compares it all."""
        is_finished = not (self._was_resumed or self._file.holds_back)
        self._positions.see(self.origin.path, self.identity, self._stat, finished=is_finished)

    def resume(self) -> bool:
        """Get ready for what was appended, unless the file has to be read from its start."""
        with suppress(FileNotFoundError):
            stat = stat_of(self.origin.path)
            if stat and self._file.may_grow and self._file.content.has_only_grown():
                self._stat, self._was_resumed = stat, True
                return True
        self.close()
        return False

    def close(self) -> None:
        self._file.content.close()

    def _read(self, old: int) -> AnyChunk | None:
        chunk = self._file.next_chunk()
        if chunk is None and old and self._file.may_grow:
            # A run that did not follow may have read a last row that has no line break.
            self._file.may_grow = False
            chunk = self._file.next_chunk()
        return chunk

    def _pass(self, chunk: AnyChunk) -> None:
        is_first = not self.records and not self.origin.format_1
        if is_first and identity_of(self.origin, chunk) != self.identity:
            raise Replaced(f"{self.origin}: it was replaced as it was opened; run again")
        self._digest.update(chunk)
        self._checksums.update(chunk)
        self.records += chunk.size
        self.line = int(chunk.lines[-1])

    def _check_is_unchanged(self) -> None:
        if self._digest.value() != self.position["digest"]:
            raise self.origin.error(
                f"{self._has_changed()}, and the new would pile onto the old; {KEEP_BOTH}"
            )
        self.save()

    def _check_is_older_copy(self) -> None:
        if not self.records:
            raise Replaced(f"{self.origin}: it was emptied as it was opened; run again")
        # Under the log's own name it is no copy, but a log that has lost its end.
        is_the_log = self.position["path"] == str(self.origin.path)
        kept = b"" if is_the_log else self._positions.prefixes.get(self.identity, b"")
        agrees = self._checksums.agrees(kept, short_by=self.saved - self.records)
        if agrees is None:
            agrees = self._agrees_with_longer_file()
        if not agrees:
            copy = "if it is an older copy, leave it out; else " if agrees is None else ""
            raise Incomplete(
                f"{self.origin}: {self._has_changed()}: it ends after {self.records:,}; "
                f"{copy}{KEEP_BOTH}"
            )

    def _agrees_with_longer_file(self) -> bool | None:
        """None if no file still holds all that the store has read."""
        for other in self._alike():
            other = replace(other, format_1=self.origin.format_1)
            with suppress(OSError, BeliefwaxError):
                if digest_of(other, self.saved) == self.position["digest"]:
                    return digest_of(other, self.records) == self._digest.value()
        return None

    def _has_changed(self) -> str:
        other, records = self.position["path"], counted(self.saved, "record")
        likeness = "" if other == str(self.origin.path) else f"it begins as {other} does, but "
        return f"{likeness}the part that this store has read ({records}) has changed"
