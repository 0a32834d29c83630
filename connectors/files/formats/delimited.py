"""CSV and TSV.

Arrow makes the columns. It cannot refuse one row, wait for the end of another or say in which
line a row began, so the odd lines are first read one at a time, and written again as plain rows.
"""

from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from beliefwax.connectors.files.formats.chunks import KEPT_BYTES, Chunk, InputFile
from beliefwax.connectors.files.formats.csv_rows import (
    BACKSLASH,
    BAD_QUOTE,
    ROW_LINES,
    OpenQuote,
    Row,
    RowReader,
    best_header,
)
from beliefwax.connectors.files.formats.headers import Header, NoHeaderYet, UnknownColumns
from beliefwax.connectors.files.formats.parser import Ending, Parser
from beliefwax.connectors.files.formats.table_chunks import AnyChunk, TableChunk
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding import arrow_values
from beliefwax.schemas.decoding.flaws import NOT_UTF8, is_utf8
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, Decoder

TITLE_LINES = 50

_CUT = "the last row has too few cells and no line break, so it may be cut short"
_SAVE_AS_UTF8 = "is not UTF-8; save the file as CSV UTF-8"
_LEFT_OFF = 'left"off'
"""Stands for a cell that its row lacks. No plain row has a quote inside a bare cell."""


class Delimited(Parser):
    def __init__(self, origin: InputFile, newline: bytes) -> None:
        super().__init__(origin)
        self._newline = newline
        self._table: _Table | None = None
        self._titles: list[Header] = []
        self._open_row: list[bytes] = []

    @property
    def holds_back(self) -> bool:
        return super().holds_back or bool(self._open_row)

    def feed(self, block: bytes) -> AnyChunk:
        first, lines = self._lines(block, self._newline)
        if self._open_row and not lines:
            self._open_row += [b""] * min(self._number - first, ROW_LINES)
            return Chunk.of([], [])
        is_first_block = self._table is None
        chunk = self._rows(first, lines, may_wait=True)
        for index, reason in chunk.refused.items() if is_first_block else ():
            self._refuse_file(int(chunk.lines[index]), reason)
        return chunk

    def _last(self, ending: Ending) -> AnyChunk:
        last = [self._tail] if self._tail.strip() else []
        first_held = self._number - len(self._open_row)
        chunk = self._rows(self._number, last, may_wait=ending is not Ending.FINAL)
        if self._table is None:
            if self._titles:
                raise self._no_header(NoHeaderYet)
            return chunk
        if self._open_row:
            why = self._table.rows.backslash(self._open_row[0])
            cell = f"the quoted cell that opens in line {first_held}"
            return self._hold_back(f"{cell} ({why})" if why else cell)
        if not isinstance(chunk, TableChunk) or len(self._tail) > MAX_RECORD_BYTES:
            return chunk
        # Unlike JSON, a row does not show where it ends, so any doubt counts against it.
        is_short = self._table.ends_short
        if ending is Ending.FINAL:
            cut = {chunk.size - 1: _CUT} if is_short else {}
            return replace(chunk, refused=cut | chunk.refused)
        if ending is Ending.OPEN or is_short or chunk.refused or not _last_decodes(chunk):
            return self._hold_back(f"line {first_held}, which has no line break,")
        return chunk

    def _rows(self, first: int, lines: list[bytes], *, may_wait: bool) -> AnyChunk:
        first, lines, self._open_row = first - len(self._open_row), self._open_row + lines, []
        above = 0
        while self._table is None and above < len(lines):
            self._try_as_header(first + above, lines[above])
            above += 1
        if self._table is None:
            return Chunk.of([], [])
        chunk, self._open_row = self._table.chunk(first + above, lines[above:], may_wait)
        return chunk

    def _try_as_header(self, number: int, line: bytes) -> None:
        """The header is the first line that names every required field."""
        if len(line) > MAX_RECORD_BYTES:
            raise self._origin.error(f"no header found: line {number} is longer than 1 MiB")
        if not line.decode(errors="replace").strip():
            return
        header, delimiter = best_header(self._origin, line)
        if header.is_complete:
            if not is_utf8(line) and any("\ufffd" in header.names[at] for at in header.needed):
                raise self._origin.error(f"line {number} {_SAVE_AS_UTF8}")
            self._table = _Table(self._origin, header, delimiter, line)
            return
        self._titles.append(header)
        if len(self._titles) >= TITLE_LINES:
            raise self._no_header(UnknownColumns)

    def _no_header(self, error: type[UnknownColumns]) -> UnknownColumns:
        closest = max(self._titles, key=lambda header: header.fit[1])
        if closest.fit[1] < 2:  # a word in a title or in a row may match by chance
            closest = max(self._titles, key=lambda header: len(header.names))
        return error(f"{self._origin}: no header found: {closest.lack()}", closest.names)

    def _refuse_file(self, line: int, reason: str) -> None:
        """What is wrong with the whole file is best said before any of it has been applied."""
        if reason == NOT_UTF8:
            raise self._origin.error(f"line {line} {_SAVE_AS_UTF8}")
        if reason == BACKSLASH and not self._origin.format_1:
            raise self._origin.error(f"in line {line}, {reason}")


class _Table:
    """The lines under a header, as columns."""

    def __init__(self, origin: InputFile, header: Header, delimiter: str, line: bytes) -> None:
        self.rows = RowReader(origin, header, delimiter, line)
        self.ends_short = False
        self._header = header
        self._delimiter = delimiter
        self._info = header.adopt(None if delimiter == ";" else ".")

    def chunk(self, first: int, lines: list[bytes], may_wait: bool) -> tuple[AnyChunk, list[bytes]]:
        """The whole rows, and the lines of a last one that is still open."""
        plain, texts, is_record = lines.copy(), lines.copy(), np.ones(len(lines), np.bool_)
        reasons: dict[int, str] = {}
        open_row: list[bytes] = []
        end, self.ends_short = 0, False
        for at in self.rows.odd_lines(lines):
            if at < end:
                continue
            try:
                row = self.rows.read(lines, at)
            except OpenQuote:
                if may_wait:
                    open_row, is_record[at:] = lines[at:], False
                    break
                row = Row(1, [], self.rows.backslash(lines[at]) or BAD_QUOTE)
            end = at + row.lines
            is_record[at + bool(row.cells or row.reason) : end] = False
            plain[at], texts[at] = self._plain(row.cells), b"\n".join(lines[at:end])[:KEPT_BYTES]
            self.ends_short = end == len(lines) and len(row.cells) < len(self._header.names)
            if row.reason:
                reasons[at] = row.reason
        starts = np.flatnonzero(is_record)
        if not len(starts):
            return Chunk.of([], []), open_row
        if len(starts) < len(lines):
            plain, texts = list(compress(plain, is_record)), list(compress(texts, is_record))
        refused = {int(starts.searchsorted(at)): reason for at, reason in reasons.items()}
        columns = self._header.completed(self._columns(plain))
        return TableChunk(self._info, columns, starts + first, refused, texts), open_row

    def _plain(self, cells: list[str]) -> bytes:
        quoted = ['"' + cell.replace('"', '""') + '"' for cell in cells]
        left_off = [_LEFT_OFF] * (len(self._header.names) - len(cells))
        return self._delimiter.join(quoted + left_off).encode()

    def _columns(self, rows: list[bytes]) -> pa.RecordBatch:
        text = b"\n".join([b"", *rows, b""])  # at the very start, Arrow would drop a BOM
        read = list(map(str, self._header.read))
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(
                column_names=list(map(str, range(len(self._header.names)))),
                block_size=len(text),
                use_threads=False,
            ),
            csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
            csv.ConvertOptions(
                include_columns=read,
                column_types=dict.fromkeys(read, pa.string()),
                check_utf8=False,
                null_values=[_LEFT_OFF],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        columns = [_trimmed(column.combine_chunks()) for column in table.columns]
        return pa.record_batch(columns, [self._header.names[at] for at in self._header.read])


def _trimmed(column: pa.Array) -> pa.Array:
    # As signed bytes, both white space and all that is not ASCII come before `!`.
    has_space = np.frombuffer(arrow_values.content(column), np.int8).min(initial=127) < ord("!")
    return pc.utf8_trim_whitespace(column) if has_space else column


def _last_decodes(chunk: TableChunk) -> bool:
    if chunk.info.stream is None:
        return True
    last = chunk.after(chunk.size - 1).batch(chunk.info.stream, "").as_json()
    return not last.refused and not Decoder(STREAMS[chunk.info.stream]).many(last.values)[1]
