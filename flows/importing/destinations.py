"""Where imported events go. After a crash, each is given again what it may have taken already."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from beliefwax.connectors.store.durable import replacing
from beliefwax.flows.importing.index import STREAMS, Index, Record
from beliefwax.schemas.errors import BeliefwaxError

_GROW_UP_TO = 4 * 1024 * 1024


class Destination(Protocol):
    index_file: Path

    def empty(self) -> None:
        """For --fresh: remove, where that can be done, what earlier imports have written."""

    def take(self, stream: str, records: Sequence[Record], index: Index) -> None:
        """Durably, and once."""


class EventFolder:
    """`STREAM.jsonl`, then `STREAM_2.jsonl` and so on. A file is only ever replaced whole."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.index_file = path / ".import" / "index.sqlite3"
        if not self.index_file.exists():
            for file in (file for stream in STREAMS for file in self._files(stream).values()):
                raise BeliefwaxError(
                    f"{file} is not known to be from an import, since {self.index_file} is "
                    "missing; restore that, or give a new folder"
                )

    def empty(self) -> None:
        for stream in STREAMS:
            for file in self._files(stream).values():
                file.unlink()

    def take(self, stream: str, records: Sequence[Record], index: Index) -> None:
        lines = b"".join(record.value + b"\n" for record in records)
        files = self._files(stream)
        number = max(files, default=1)
        held = files[number].read_bytes() if files else b""
        if held.endswith(lines):
            return
        if len(held) >= _GROW_UP_TO:
            number, held = number + 1, b""
        name = f"{stream}.jsonl" if number == 1 else f"{stream}_{number}.jsonl"
        with replacing(self._path / name) as scratch:
            scratch.write_bytes(held + lines)

    def _files(self, stream: str) -> dict[int, Path]:
        named = re.compile(rf"{stream}(?:_([1-9]\d*))?\.jsonl").fullmatch
        found = ((named(file.name), file) for file in self._path.glob(f"{stream}*"))
        return {int(match[1] or 1): file for match, file in found if match}
