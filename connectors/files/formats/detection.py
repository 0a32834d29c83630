"""Which format a file has, by its name and by how it starts."""

import re
from pathlib import Path

from beliefwax.connectors.files.formats.chunks import InputFile
from beliefwax.connectors.files.formats.csv_rows import best_header
from beliefwax.connectors.files.formats.delimited import TITLE_LINES, Delimited
from beliefwax.connectors.files.formats.json_text import JsonLines, JsonValues
from beliefwax.connectors.files.formats.parser import Parser
from beliefwax.connectors.files.rotation import unrotated

_LINES = (".jsonl", ".ndjson")
_JSON = (*_LINES, ".json")
_TABLES = (".csv", ".tsv")
_COMPRESSED = (".gz", ".zst", ".zstd")
SUFFIXES = (*_JSON, *_TABLES, ".parquet")

_WIDE_TEXT = re.compile(rb"\xff\xfe.\0|(\0\0)?\xfe\xff\0|\0?([ -~]\0){4}", re.DOTALL)
_TELLING = re.compile(rb"\s*+([^\r\n]++\s++\S|\{[^\r\n]*\}(\r?\n|\{))")
"""Enough to choose a parser by: a line and the start of the next, or a whole object."""
_STARTS_AS_JSON = re.compile(rb"\s*+(\{|\[\s*+[{\]]|\[[^\]\r\n]*+[\r\n])")
_JSON_START = re.compile(rb'^(?:[ \t]*+(\{)|[^"{\n]*?(\[)\s*+\{)\s*+"[^"]', re.MULTILINE)
_PREAMBLE_BYTES = 64 * 1024


def is_readable(path: Path) -> bool:
    """Whether its name says that it has a format which is read."""
    return _suffix(path) in SUFFIXES


def find_parser(origin: InputFile, head: bytes, *, is_all: bool) -> Parser | None:
    """None while more of the file is needed to tell."""
    if _WIDE_TEXT.match(head):
        raise origin.error("this is UTF-16 or UTF-32 text; save it as UTF-8")
    if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise origin.error("this is a workbook or a zip archive; save it as CSV, or unpack it")
    preamble = _preamble(origin, head)
    if preamble is None and not is_all and len(head) < _PREAMBLE_BYTES:
        return None
    data = head[len(preamble or b"") :]
    if not is_all and not _TELLING.match(data):
        return None
    return _parser(origin, data.lstrip(), preamble or b"")


def _suffix(path: Path) -> str:
    name = Path(unrotated(path.name))
    return (Path(name.stem) if name.suffix.lower() in _COMPRESSED else name).suffix.lower()


def _preamble(origin: InputFile, head: bytes) -> bytes | None:
    """The text that comes before JSON, such as a comment. None if no JSON is in sight."""
    suffix = _suffix(origin.path)
    if origin.format_1 or suffix in _TABLES or _STARTS_AS_JSON.match(head):
        return b""
    start = _JSON_START.search(head, 0, _PREAMBLE_BYTES)
    before = head[: start.start(start.lastindex or 0) if start else _PREAMBLE_BYTES]
    lines = [] if suffix in _JSON else list(filter(bytes.strip, before.splitlines()))
    if any(best_header(origin, line)[0].is_complete for line in lines[:TITLE_LINES]):
        return b""  # the titles of a table
    if start and start[2] and suffix in _LINES and not start[0].startswith(b"[\n"):
        return b""  # a list in a line that is cut short
    return before if start else None


def _parser(origin: InputFile, start: bytes, preamble: bytes) -> Parser:
    """The name says JSON or table where it can, since a first line may be a bad record."""
    suffix = _suffix(origin.path)
    bare_return = re.match(rb"[^\r\n]*+\r++[^\n]", start)
    lines = JsonLines(
        origin, b"\r" if bare_return and b"}\r" in bare_return[0] else b"\n", preamble
    )
    if re.match(rb"\[\s*\n\s*\{", start):
        return JsonValues(origin, preamble, in_array=True)
    if suffix in _LINES:
        return lines
    if re.match(rb"\[" if suffix == ".json" else rb"\[\s*[{\]]", start):
        return JsonValues(origin, preamble, in_array=True)
    if re.match(rb"\{\s*\n", start):
        return JsonValues(origin, preamble, in_array=False)
    if suffix == ".json" or re.match(rb"\{" if suffix in _TABLES else rb"(.*\n)?\{", start):
        return lines
    return Delimited(origin, b"\r" if bare_return else b"\n")
