"""The rare lines of CSV that are not plainly one whole row, read one at a time."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beliefwax.connectors.files.formats.chunks import InputFile
from beliefwax.connectors.files.formats.headers import Header
from beliefwax.schemas.decoding import arrow_values
from beliefwax.schemas.decoding.flaws import NOT_UTF8, is_utf8
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, OVERSIZED

ROW_LINES = 1000  # so that a stray quote costs one line, not the rest of the file
BAD_QUOTE = 'a quoted cell is not closed where it ends; inside one, write a quote as ""'
BACKSLASH = 'a quote is written as \\"; give --backslash-quotes to read such a file'

_WIDEST_PATTERN = 1000  # RE2 repeats no further
_NOT_UTF8 = re.compile("[\udc80-\udcff]")

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


class OpenQuote(Exception):
    """The row goes on in lines that have not come yet."""


class Row(NamedTuple):
    lines: int
    cells: list[str]
    """Empty for a row that is refused, and for one that is no record."""
    reason: str | None = None


class RowReader:
    """Reads the rows under one header."""

    def __init__(self, origin: InputFile, header: Header, delimiter: str, line: bytes) -> None:
        self._origin = origin
        self._header = header
        self._delimiter = delimiter
        # Bytes that are not UTF-8 matter only in a column that is read.
        self._errors = "strict" if origin.format_1 else "surrogateescape"
        escape = r"\\" if origin.backslash_quotes else ""
        cell = rf'(?:"(?:[^"\r{escape}]|"")*"|[^"\r{escape}{delimiter}]*)'
        self._plain_row = rf"^{cell}(?:[{delimiter}]{cell}){{{len(header.names) - 1}}}\r?$"
        words = rb"\W+".join(re.findall(rb"\w+", line)[:3]).decode()
        self._blank_or_header = rf"^\W*(?:$|{words})"

    def odd_lines(self, lines: list[bytes]) -> list[int]:
        """The lines that `read` must see. Each of the others is a whole row, and a record."""
        if len(self._header.names) > _WIDEST_PATTERN:
            return list(range(len(lines)))
        texts = pa.array(lines, pa.binary())
        is_plain = pc.and_not(
            pc.match_substring_regex(texts, self._plain_row),
            pc.match_substring_regex(texts, self._blank_or_header),
        )
        is_odd = ~is_plain.to_numpy(zero_copy_only=False)
        is_odd |= arrow_values.lengths(texts) > MAX_RECORD_BYTES
        if not arrow_values.is_valid(texts.view(pa.string())):
            is_odd |= [not is_utf8(line) for line in lines]
        odd: list[int] = np.flatnonzero(is_odd).tolist()
        return odd

    def read(self, lines: list[bytes], at: int) -> Row:
        """Raises `OpenQuote`."""
        if len(lines[at]) > MAX_RECORD_BYTES:
            return Row(1, [], OVERSIZED)
        try:
            used, cells = self._cells(lines, at, self._origin.backslash_quotes)
        except UnicodeDecodeError:
            return Row(1, [], NOT_UTF8)
        except csv.Error:
            return Row(1, [], self.backslash(lines[at]) or BAD_QUOTE)
        names = self._header.names
        if any(cells[len(names) :]):
            reason = (
                f"more cells than the header has; quote any cell that holds {self._delimiter!r}"
            )
            return Row(used, [], self.backslash(lines[at]) or reason)
        readable = [_NOT_UTF8.sub("\ufffd", c) if not c.isascii() else c for c in cells]
        # A header comes again where files were joined end to end.
        if not any(cells) or [readable[0].lstrip("\ufeff"), *readable[1:]] == names:
            return Row(used, [])
        if any(cells[at] != readable[at] for at in self._header.needed if at < len(cells)):
            return Row(used, [], NOT_UTF8)
        return Row(used, readable[: len(names)])

    def backslash(self, line: bytes) -> str | None:
        """The reason for a bad line that would be a whole row with `--backslash-quotes`."""
        if self._origin.backslash_quotes or b'\\"' not in line:
            return None
        try:
            cells = self._cells([line], 0, backslashes=True)[1]
        except (csv.Error, OpenQuote, UnicodeDecodeError):
            return None
        return BACKSLASH if len(cells) == len(self._header.names) else None

    def _cells(self, lines: list[bytes], at: int, backslashes: bool) -> tuple[int, list[str]]:
        if b'"' not in lines[at] and not (backslashes and b"\\" in lines[at]):
            cells = lines[at].decode(errors=self._errors).split(self._delimiter)
            return 1, list(map(str.strip, cells))
        end = min(at + ROW_LINES, len(lines))
        texts = (lines[n].decode(errors=self._errors).rstrip("\r ") + "\n" for n in range(at, end))
        if backslashes:  # one that escapes nothing special stays, as in \N and C:\temp
            lone = re.compile(rf'(\\["\\\n{self._delimiter}])|\\')
            texts = (lone.sub(lambda found: found[1] or r"\\", text) for text in texts)
        reader = csv.reader(
            texts,
            delimiter=self._delimiter,
            escapechar="\\" if backslashes else None,
            skipinitialspace=True,
            strict=True,
        )
        try:
            cells = next(reader)
        except csv.Error as error:
            if "end of data" in str(error) and end < at + ROW_LINES:
                raise OpenQuote from None
            raise
        return reader.line_num, list(map(str.strip, cells))


def best_header(origin: InputFile, line: bytes) -> tuple[Header, str]:
    """The line as a header, with the delimiter that makes the best one of it."""
    text = line.decode(errors="replace").rstrip("\r")
    readings = ((Header(origin, _names(text, delimiter)), delimiter) for delimiter in ",;\t|")
    return max(readings, key=lambda reading: reading[0].fit)


def _names(line: str, delimiter: str) -> Sequence[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
