"""A file's content as JSON records, so that one decoder judges every format."""

import re
from collections.abc import Iterator
from pathlib import Path

from beliefwax.connectors.files.formats.chunks import Chunk, Ending, InputFile, Parser, mention
from beliefwax.connectors.files.formats.columns import mention_near_misses
from beliefwax.connectors.files.formats.content import BLOCK_BYTES, Content
from beliefwax.connectors.files.formats.delimited import Delimited
from beliefwax.connectors.files.formats.json_text import JsonLines, JsonValues

__all__ = ["SUFFIXES", "Chunk", "FileRecords", "is_readable", "read_chunks"]

_LINES = (".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv")
_COMPRESSED = (".gz", ".zst", ".zstd")
SUFFIXES = (*_LINES, ".json", *_TABLES, ".parquet")

_BOM = b"\xef\xbb\xbf"
_WIDE_TEXT = re.compile(rb"\xff\xfe.\0|(\0\0)?\xfe\xff\0|\0?([ -~]\0){4}", re.DOTALL)
_TELLING = re.compile(rb"\s*+([^\r\n]++\s++\S|\{[^\r\n]*\}\r?\n)")
"""Enough to choose a parser by: a line and the start of the next, or a line of JSON."""


def is_readable(path: Path) -> bool:
    """Whether its name says that it has a format which is read."""
    return _suffix(path) in SUFFIXES


def read_chunks(path: Path, stream: str | None = None) -> Iterator[Chunk]:
    """Every record of a file or pipe, from the start. The same content gives the same records.

    A table's columns are matched to the fields of `stream`; without one, of the closest stream.
    """
    with FileRecords(InputFile(path, stream, mention)) as records:
        yield from iter(records.next_chunk, None)


class FileRecords:
    """With `follow`, a file of plain text has no end: ask again once it has grown."""

    def __init__(self, origin: InputFile, *, follow: bool = False) -> None:
        self._origin = origin
        self.content = Content(origin)
        self.may_grow = follow and self.content.is_plain
        self._head = b""
        self._parser: Parser | None = None
        self._rest: Iterator[Chunk] | None = None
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

    def next_chunk(self) -> Chunk | None:
        """None at the end. Each call does little work, so a chunk may be empty."""
        if self._rest is not None:
            return next(self._rest, None)
        block = self.content.read()
        is_idle, at_end = not block and self.may_grow, not block and not self.may_grow
        if self._parser is None:
            head = self._head = (self._head + block).removeprefix(_BOM)
            is_enough = len(head) >= BLOCK_BYTES or (is_idle and head.rstrip()[-1:] in (b"}", b"]"))
            if not (at_end or is_enough or _TELLING.match(head)):
                return None if is_idle else Chunk.of([], [])
            block, self._head = head, b""
            self._parser = _parser_for(self._origin, block)
        elif is_idle:
            last = self._parser.pause()
            if self.holds_back and not self.content.is_being_written():
                self._origin.say(f"{self._origin}: its last line waits for a line break")
            return last
        chunk = self._parser.feed(block)._replace(bytes_left=self.content.bytes_left)
        if chunk.values and chunk.lines[0] == 1:  # never a table, whose header comes first
            mention_near_misses(self._origin, chunk.values[0])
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


def _suffix(path: Path) -> str:
    return (Path(path.stem) if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def _parser_for(origin: InputFile, head: bytes) -> Parser:
    """The name says JSON or table where it can, since a first line may be a bad record."""
    if _WIDE_TEXT.match(head):
        raise origin.error("this is UTF-16 or UTF-32 text; save it as UTF-8")
    if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise origin.error("this is a workbook or a zip archive; save it as CSV, or unpack it")
    suffix, start = _suffix(origin.path), head.lstrip()
    bare_return = re.match(rb"[^\r\n]*+\r++[^\n]", start)
    lines = JsonLines(origin, b"\r" if bare_return and b"}\r" in bare_return[0] else b"\n")
    if re.match(rb"\[\s*\n\s*\{", start):
        return JsonValues(origin, in_array=True)
    if suffix in _LINES:
        return lines
    if re.match(rb"\[" if suffix == ".json" else rb"\[\s*[{\]]", start):
        return JsonValues(origin, in_array=True)
    if re.match(rb"\{\s*\n", start):
        return JsonValues(origin, in_array=False)
    if suffix == ".json" or re.match(rb"\{" if suffix in _TABLES else rb"(.*\n)?\{", start):
        return lines
    return Delimited(origin, b"\r" if bare_return else b"\n")
