"""Folders that are tables: what their layout adds to the rows, and those that cannot be read."""

import re
from collections.abc import Container, Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from beliefwax.schemas.errors import BeliefwaxError

_PARTITION = re.compile(r"([^=]+)=([^=]*)")
_NULL = "__HIVE_DEFAULT_PARTITION__"
_BOOKKEEPING = re.compile(
    r"_(SUCCESS|(common_)?metadata|(started|committed)_.*|symlink_format_manifest|logs)"
    r"|.*_\$folder\$"
)
_UNCOMMITTED = re.compile(r"_(temporary.*|tmp.*|_magic.*|impala_insert_staging)")
_LOGS = {
    "_delta_log": "a Delta Lake table",
    "metadata/*.metadata.json*": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "snapshot/snapshot-[0-9]*": "a Paimon table",
    "_spark_metadata": "the output of Spark Structured Streaming",
    "delta_[0-9]*_[0-9]*/_orc_acid_version": "a Hive ACID table",
}


def is_partition(folder: Path) -> bool:
    return _PARTITION.fullmatch(folder.name) is not None


def partition_values(file: Path, roots: Container[Path]) -> dict[str, str | None]:
    """The columns that `name=value` folders give each row.

    Above the folder that was named, only an unbroken line of such folders counts: further up, a
    name such as `lr=0.1` is no part of the table.
    """
    if "=" not in str(file):
        return {}
    root = next((folder for folder in reversed(file.parents) if folder in roots), file.parent)
    below = takewhile(lambda folder: folder != root, file.parents)
    values: dict[str, str | None] = {}
    for folder in (*below, *_partitions_from(root)):
        if pair := _PARTITION.fullmatch(folder.name.encode(errors="replace").decode()):
            values.setdefault(unquote(pair[1]), None if pair[2] == _NULL else unquote(pair[2]))
    return values


def is_bookkeeping(name: str) -> bool:
    """Whether Spark or Hadoop left it beside the data."""
    return _BOOKKEEPING.fullmatch(name) is not None


def is_uncommitted(name: str) -> bool:
    return _UNCOMMITTED.fullmatch(name) is not None


def refuse_logged_table(folder: Path) -> None:
    """Refuse a folder that is, or lies within, a table whose log says which files count."""
    table = above_partitions(folder)
    for root in (folder, table, table.parent) if table.name == "data" else (folder, table):
        for pattern, kind in _LOGS.items():
            if any(root.glob(pattern)):
                raise BeliefwaxError(
                    f"{root}: this is {kind}, whose files may hold rows that its log has deleted "
                    "or never committed; export it as plain Parquet with a tool that reads the "
                    "log, and give that"
                )


def above_partitions(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if not is_partition(each))


def _partitions_from(folder: Path) -> Iterator[Path]:
    return takewhile(is_partition, (folder, *folder.parents))
