"""A ledger's files, as one view sees them."""

import io
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from beliefwax.connectors.store.folder import Mark


class File(NamedTuple):
    name: str
    source: Path | io.BufferedReader


Published = Mapping[str, Sequence[File]]
"""Each writer's files, the oldest first."""


def by_writer(paths: Iterable[Path]) -> Published:
    published: dict[str, list[File]] = {}
    for path in paths:
        published.setdefault(path.name[:2], []).append(File(path.name, path.absolute()))
    return published


class Listing:
    """A writer's newest file may be replaced by a longer one, so it is held open at this length."""

    def __init__(self, published: Published, held_open: ExitStack) -> None:
        self._published = published
        self.newest = {writer: _opened(files[-1], held_open) for writer, files in published.items()}

    def files(self) -> list[File]:
        return [file for file, _ in self.unread({})]

    def unread(self, mark: Mark) -> list[tuple[File, int]]:
        unread = []
        for writer, files in self._published.items():
            name, rows = mark.get(writer, ("", 0))
            start = bisect_left(files, name, key=attrgetter("name"))
            later = [*files[start:-1], self.newest[writer]] if start < len(files) else []
            unread += [(file, rows if file.name == name else 0) for file in later]
        return unread

    def footer_bytes(self) -> int:
        return sum(_footer_bytes(f.source) for f in self.files() if isinstance(f.source, Path))


def _opened(file: File, held_open: ExitStack) -> File:
    assert isinstance(file.source, Path)
    return File(file.name, held_open.enter_context(file.source.open("rb")))


def _footer_bytes(path: Path) -> int:
    """A Parquet file ends with that number, and four more bytes."""
    with path.open("rb") as opened:
        opened.seek(-8, io.SEEK_END)
        return int.from_bytes(opened.read(4), "little")
