"""CSV and TSV."""

import csv
from collections.abc import Sequence

from beliefwax.connectors.files.formats.chunks import (
    KEPT_BYTES,
    Chunk,
    Ending,
    Incomplete,
    InputFile,
    Parser,
)
from beliefwax.connectors.files.formats.columns import Columns
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, NOT_UTF8, OVERSIZED, is_utf8

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_ROW_LINES = 1000  # so that a stray quote costs one line, not the rest of the file
_BAD_QUOTE = 'a quoted cell is not closed where it ends; inside one, write a quote as ""'
_CUT = "the last row has too few cells and no line break, so it may be cut short"

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


class _OpenQuote(Exception):
    """The row goes on in lines that have not come yet."""


class Delimited(Parser):
    def __init__(self, origin: InputFile, newline: bytes) -> None:
        super().__init__(origin)
        self._newline = newline
        self._delimiter = ","
        self._columns: Columns | None = None
        self._closest: Columns | None = None
        self._titles = 0
        self._last_width = 0
        self._open_row: list[bytes] = []

    @property
    def holds_back(self) -> bool:
        return super().holds_back or bool(self._open_row)

    def feed(self, block: bytes) -> Chunk:
        first, lines = self._lines(block, self._newline)
        if self._columns is None:
            self._check_encoding(first, lines)
        if self._open_row and not lines:
            self._open_row += [b""] * min(self._number - first, _ROW_LINES)
            return Chunk.of([], [])
        return self._rows(first, lines, may_wait=True)

    def _last(self, ending: Ending) -> Chunk:
        last = [self._tail] if self._tail.strip() else []
        first_held = self._number - len(self._open_row)
        chunk = self._rows(self._number, last, may_wait=ending is not Ending.FINAL)
        if self._columns is None and self._titles:
            raise Incomplete(f"{self._origin}: {self._no_header()}")
        if self._open_row:
            return self._hold_back(f"the quoted cell that opens in line {first_held}")
        if self._columns is None or not chunk.values or len(self._tail) > MAX_RECORD_BYTES:
            return chunk
        # Unlike JSON, a row does not show where it ends, so any doubt counts against it.
        is_short = self._last_width < len(self._columns.names)
        if ending is Ending.FINAL:
            cut = {len(chunk.values) - 1: _CUT} if is_short else {}
            return chunk._replace(refused=cut | chunk.refused)
        is_bad = chunk.refused or not self._columns.accepts(chunk.values[-1])
        if ending is Ending.OPEN or is_short or is_bad:
            return self._hold_back(f"line {first_held}, which has no line break,")
        return chunk

    def _check_encoding(self, first: int, lines: list[bytes]) -> None:
        for number, line in enumerate(lines, first):
            if len(line) <= MAX_RECORD_BYTES and not is_utf8(line):
                raise self._origin.error(f"line {number} is not UTF-8; save the file as CSV UTF-8")

    def _rows(self, first: int, lines: list[bytes], *, may_wait: bool) -> Chunk:
        first, lines, self._open_row = first - len(self._open_row), self._open_row + lines, []
        values: list[bytes] = []
        numbers: list[int] = []
        refused: dict[int, str] = {}
        at = 0
        while at < len(lines):
            try:
                used, value, reason = self._row(lines, at)
            except _OpenQuote:
                if may_wait:
                    self._open_row = lines[at:]
                    break
                used, value, reason = 1, lines[at], _BAD_QUOTE
            if reason:
                refused[len(values)] = reason
            if value:
                values.append(value[:KEPT_BYTES])
                numbers.append(first + at)
            at += used
        return Chunk.of(values, numbers, refused)

    def _row(self, lines: list[bytes], at: int) -> tuple[int, bytes | None, str | None]:
        """How many lines the row takes, its record if it is one, and why that is refused."""
        line = lines[at]
        self._last_width = 0
        if len(line) > MAX_RECORD_BYTES:
            return 1, line, OVERSIZED
        if self._columns is None:
            self._try_as_header(line.decode(errors="replace").rstrip("\r"))
            return 1, None, None
        try:
            used, cells = self._cells(lines, at)
        except UnicodeDecodeError:
            return 1, line, NOT_UTF8
        except csv.Error:
            return 1, line, _BAD_QUOTE
        cells = list(map(str.strip, cells))
        self._last_width = len(cells)
        if not any(cells) or self._columns.is_header(cells):
            return used, None, None
        if any(cells[len(self._columns.names) :]):
            reason = (
                f"more cells than the header has; quote any cell that holds {self._delimiter!r}"
            )
            return used, b"\n".join(lines[at : at + used]), reason
        return used, *self._columns.record(cells)

    def _cells(self, lines: list[bytes], at: int) -> tuple[int, list[str]]:
        if b'"' not in lines[at]:
            return 1, lines[at].decode().split(self._delimiter)
        end = min(at + _ROW_LINES, len(lines))
        texts = (lines[n].decode().rstrip("\r ") + "\n" for n in range(at, end))
        reader = csv.reader(texts, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            if "end of data" in str(error) and end < at + _ROW_LINES:
                raise _OpenQuote from None
            raise
        return reader.line_num, cells

    def _try_as_header(self, line: str) -> None:
        """The header is the first line that names every required field."""
        if not line.strip():
            return
        readings = {
            delimiter: Columns(self._origin, _names(line, delimiter), delimiter)
            for delimiter in _DELIMITERS
        }
        delimiter, columns = max(readings.items(), key=lambda reading: reading[1].fit)
        if columns.is_complete:
            columns.adopt()
            self._columns, self._delimiter = columns, delimiter
            return
        if self._closest is None or columns.fit > self._closest.fit:
            self._closest = columns
        self._titles += 1
        if self._titles >= _TITLE_LINES:
            raise self._origin.error(self._no_header())

    def _no_header(self) -> str:
        assert self._closest is not None
        return f"no header found: {self._closest.lack()}"


def _names(line: str, delimiter: str) -> Sequence[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
