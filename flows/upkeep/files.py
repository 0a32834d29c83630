"""Listing and copying a store's files."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path


def files_in(*paths: Path) -> Iterator[Path]:
    """The files at or below these paths, less those that a transaction has yet to commit."""
    for path in paths:
        found = path.rglob("*") if path.is_dir() else [path]
        yield from (each for each in found if each.is_file() and each.suffix != ".pending")


@contextmanager
def database_copy(source: Path, target: Path) -> Iterator[sqlite3.Connection]:
    """A consistent copy of an SQLite file, open for changes."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
        yield new
