"""The formats of logs, and which of them a file has."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from beliefwax.producer.importers.claude_code import ClaudeCode
from beliefwax.producer.importers.codex import Codex
from beliefwax.producer.importers.lines import LogFile, repair
from beliefwax.producer.importers.otel import OpenTelemetry
from beliefwax.producer.importers.reader import LogReader

READERS: dict[str, type[LogReader]] = {
    reader.source: reader for reader in (ClaudeCode, Codex, OpenTelemetry)
}

_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_NOT_ENTERED = {".git", "node_modules"}
_LINES_SAMPLED = 500


class Recognised(NamedTuple):
    source: str
    began: str
    """The time on the line that showed the format, as it stood there."""


def log_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file that is named, and the JSON files in and below each folder."""
    for path in paths:
        if path.is_file():
            yield path
        errors: list[OSError] = []
        for folder, subfolders, names in os.walk(path, onerror=errors.append):
            subfolders[:] = sorted({*subfolders} - _NOT_ENTERED)
            for name in sorted(names):
                file = Path(folder, name)
                if _SUFFIXES.intersection(map(str.lower, file.suffixes)) and file.is_file():
                    yield file
        # Reading such a folder fails in the same way, and is then reported as a file's failure is.
        yield from (Path(error.filename) for error in errors if isinstance(error, PermissionError))


def recognise(path: Path) -> Recognised | None:
    """By content, since copies of logs have any name."""
    for line in islice(LogFile(path).lines(), _LINES_SAMPLED):
        for text in repair(line):
            with suppress(msgspec.DecodeError):
                fields = msgspec.json.decode(text, type=dict[str, object])
                for source, reader in READERS.items():
                    if reader.recognises(fields):
                        return Recognised(source, str(fields.get("timestamp", "")))
    return None
