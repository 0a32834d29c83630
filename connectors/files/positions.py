"""How far a store has read one stream's files. A file is known by its content, not its path."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from beliefwax.connectors.files.prefixes import Prefixes
from beliefwax.connectors.mapping.types import ColumnTypes

FileStat = tuple[int, int, int, int]
"""Size, the times of its last write and last change, and its inode."""

_PIPE = "-"


class FilePosition(TypedDict):
    path: str
    """Where it was last read."""
    records: int
    digest: int
    """Of those records, to notice a file that begins alike and then differs."""
    map: str
    """The fingerprint of the map that it is read under, if any."""
    types: ColumnTypes
    sorting: tuple[int, int] | None
    """While `order_by` is under way: the records before its part, and how many it has given."""
    format_1: bool
    """Whether it is cut into records as format 1 did, so that the count holds."""


class LastSeen(TypedDict):
    identity: int | None
    stat: FileStat
    finished: bool
    """If so, it is not opened again while its `stat` stands."""


class Format1Position(TypedDict):
    records: int
    digest: int
    """Of the records as that format's readers converted them."""
    finished: tuple[int, int, int] | None


class FilePositions:
    """The state of a stream's file source. Its entries are replaced, and never changed."""

    def __init__(self, saved: Mapping[str, Any] | None = None) -> None:
        saved = saved or {}
        self.contents: dict[int, FilePosition] = dict(saved.get("contents", {}))
        """By identity: a hash of the first record."""
        self.prefixes: Prefixes = dict(saved.get("prefixes", {}))
        self.paths: dict[str, LastSeen] = dict(saved.get("paths", {}))
        self.rotated: dict[str, str] = dict(saved.get("rotated", {}))
        """Where named files went when they were rotated, each with the name that it had."""
        self.format_1: dict[str, Format1Position] = {
            path: old for path, old in saved.items() if path.startswith("/") and old["records"]
        }
        """By path, until their content is found."""
        self.segment: str = saved.get(_PIPE, "")
        """The last one read from the inbox."""
        self.pipe_types: dict[str, ColumnTypes] = saved.get("pipe_types", {})
        """Of the latest pipe alone, under its name in the inbox."""

    def snapshot(self) -> dict[str, Any]:
        return {
            **self.format_1,
            "contents": dict(self.contents),
            "prefixes": dict(self.prefixes),
            "paths": dict(self.paths),
            "rotated": dict(self.rotated),
            _PIPE: self.segment,
            "pipe_types": self.pipe_types,
        }

    def known_paths(self) -> set[str]:
        return {*self.paths, *self.format_1}

    def is_finished(self, path: Path, stat: FileStat | None) -> bool:
        seen = self.paths.get(str(path))
        return seen is not None and seen["finished"] and seen["stat"] == stat

    def identity_at(self, path: Path) -> int | None:
        """Of what was there when it was last seen."""
        seen = self.paths.get(str(path))
        return None if seen is None else seen["identity"]

    def see(self, path: Path, identity: int | None, stat: FileStat, *, finished: bool) -> None:
        self.paths[str(path)] = LastSeen(identity=identity, stat=stat, finished=finished)


def stat_of(path: Path) -> FileStat | None:
    """None for a file that is gone."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
