"""A file's content in chunks: JSON as its records, and a table as its columns."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from beliefwax.connectors.files.formats.chunks import Chunk, InputFile, mention
from beliefwax.connectors.files.formats.content import BLOCK_BYTES, Content
from beliefwax.connectors.files.formats.detection import SUFFIXES, find_parser, is_readable
from beliefwax.connectors.files.formats.headers import UnknownColumns, mention_near_misses
from beliefwax.connectors.files.formats.parser import Ending, Parser
from beliefwax.connectors.files.formats.table_chunks import (
    AnyChunk,
    Digest,
    TableChunk,
    pack,
    unpack,
)

_BOM = b"\xef\xbb\xbf"

__all__ = [
    "SUFFIXES",
    "AnyChunk",
    "Chunk",
    "Digest",
    "FileRecords",
    "TableChunk",
    "UnknownColumns",
    "is_readable",
    "pack",
    "read_chunks",
    "unpack",
]


def read_chunks(path: Path, stream: str | None = None, **options: Any) -> Iterator[AnyChunk]:
    """Every record of a file or pipe, from the start. The same content gives the same records.

    A table's columns are matched to the fields of `stream`; without one, of the closest stream.
    The options are those of `InputFile`.
    """
    with FileRecords(InputFile(path, stream, mention, **options)) as records:
        yield from iter(records.next_chunk, None)


class FileRecords:
    """With `follow`, a file of plain text has no end: ask again once it has grown."""

    def __init__(self, origin: InputFile, *, follow: bool = False) -> None:
        self._origin = origin
        self.content = Content(origin)
        self.may_grow = follow and self.content.is_plain
        self._head = b""
        self._is_unseen = True
        self._parser: Parser | None = None
        self._rest: Iterator[AnyChunk] | None = None
        if self.content.is_parquet:
            from beliefwax.connectors.files.formats.columnar import parquet_chunks

            self._rest = parquet_chunks(origin, self.content)

    def __enter__(self) -> "FileRecords":
        return self

    def __exit__(self, *error: object) -> None:
        self.content.close()

    @property
    def holds_back(self) -> bool:
        return bool(self._head) or (self._parser is not None and self._parser.holds_back)

    def next_chunk(self) -> AnyChunk | None:
        """None at the end. Each call does little work, so a chunk may be empty."""
        if self._rest is not None:
            return next(self._rest, None)
        block = self.content.read()
        is_idle, at_end = not block and self.may_grow, not block and not self.may_grow
        if self._parser is None:
            head = self._head = (self._head + block).removeprefix(_BOM)
            is_enough = len(head) >= BLOCK_BYTES or (is_idle and head.rstrip()[-1:] in (b"}", b"]"))
            self._parser = find_parser(self._origin, head, is_all=at_end or is_enough)
            if self._parser is None:
                return None if is_idle else Chunk.of([], [])
            block, self._head = head, b""
        elif is_idle:
            last = self._parser.pause()
            if self.holds_back and not self.content.is_being_written():
                self._origin.say(f"{self._origin}: its last line waits for a line break")
            return last
        chunk = self._parser.feed(block)
        chunk = chunk.first(chunk.size, self.content.bytes_left)
        if self._is_unseen and isinstance(chunk, Chunk) and chunk.size > len(chunk.refused):
            self._is_unseen = False
            mention_near_misses(self._origin, chunk.values[len(chunk.refused)])
        if at_end:
            self._rest = iter([self._parser.finish(self._ending())])
        elif self._parser.runaway and not self.content.is_plain:
            self._origin.say(f"{self._origin}: a record runs past 1 GiB; the rest is not read")
            self._rest = iter([self._parser.finish(Ending.FINAL)])
        return chunk

    def _ending(self) -> Ending:
        if self.content.is_pipe:
            return Ending.FINAL
        return Ending.OPEN if self.content.is_being_written() else Ending.AT_REST
