"""Ledger files on their way from the staging folder into `tables/`."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from beliefwax.connectors.store.durable import replacing, sync
from beliefwax.connectors.store.folder import StoreFolder, ledger_file_name
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import Instant
from beliefwax.schemas.ledgers import Json, Ledger
from beliefwax.schemas.tables import arrow_schema

Staged = tuple[str, str, str]
"""A ledger, the file's name in staging, and the name that it is published under."""

_GROUP_ROWS = 128 * 1024
_GROW_TO_BYTES = 16 * 1024 * 1024  # in memory; about half of that on disk
_GROW_TO_GROUPS = 128
_UNIQUE_TEXT = {"episode_id", "id"}


class GrowingFile:
    """The file that one writer is filling for one ledger.

    To avoid small files, a small one is staged again with its old row groups and the new, and is
    published over the same name. Nothing published is deleted, and old groups keep their bytes.
    """

    def __init__(self, folder: StoreFolder, ledger: Ledger, run: int, writer: int) -> None:
        self._folder = folder
        self._ledger = ledger
        self._run = run
        self._writer = writer
        self._number = 0
        self._version = 0
        self._groups: list[pa.Table] | None = []  # None once the file is too large to grow
        self._buffer: list[pa.RecordBatch] = []
        self._buffered_rows = 0
        self._open: pq.ParquetWriter | None = None
        self._rows = 0
        self.end: tuple[str, int] | None = None
        """The file that was last staged, and its rows."""

    def write(self, batch: pa.RecordBatch) -> None:
        self._buffer.append(batch)
        self._buffered_rows += batch.num_rows
        if self._buffered_rows >= _GROUP_ROWS:
            self._flush()

    def stage(self) -> Staged | None:
        """Make what was written since the last call durable, outside `tables/`."""
        self._flush()
        if self._open is None:
            return None
        self._open.close()
        self._open = None
        sync(self._path())
        staged = (self._ledger.name, self._path().name, self._published_name())
        self.end = self._published_name(), self._rows
        self._version += 1
        if self._groups is None:
            self._groups = []
            self._number, self._rows = self._number + 1, 0
        return staged

    def _flush(self) -> None:
        if not self._buffer:
            return
        if self._open is None:
            self._open = parquet_writer(self._path(), self._ledger)
            for earlier in self._groups or []:
                self._open.write_table(earlier)
        # Small batches are joined, since a group may be kept and written many times.
        is_small = self._buffered_rows < _GROUP_ROWS
        group = pa.Table.from_batches(
            [pa.concat_batches(self._buffer)] if is_small else self._buffer
        )
        self._buffer, self._buffered_rows = [], 0
        self._open.write_table(group)
        self._rows += len(group)
        if self._groups is not None:
            self._groups.append(group)
            size = sum(each.get_total_buffer_size() for each in self._groups)
            if size > _GROW_TO_BYTES or len(self._groups) >= _GROW_TO_GROUPS:
                self._groups = None

    def _published_name(self) -> str:
        return ledger_file_name(self._run, self._writer, self._number)

    def _path(self) -> Path:
        name = f"{self._ledger.name}.{self._published_name()}.{self._version}.staged"
        return self._folder.staging / name


def parquet_writer(path: Path, ledger: Ledger) -> pq.ParquetWriter:
    """Each column gets the encoding that suits it; trying others on it would cost a third more."""
    whole_numbers = [column.name for column in ledger.columns if column.type in (int, Instant)]
    texts = [
        f"{column.name}.list.element" if column.type == tuple[str, ...] else column.name
        for column in ledger.columns
        if column.type in (str, Json, bytes, tuple[str, ...]) and column.name not in _UNIQUE_TEXT
    ]
    repeating = [*texts, "alpha"]
    return pq.ParquetWriter(
        path,
        arrow_schema(ledger),
        use_dictionary=repeating,
        compression=dict.fromkeys(repeating, "snappy"),
        column_encoding=dict.fromkeys(whole_numbers, "DELTA_BINARY_PACKED"),
        write_page_checksum=True,
        write_statistics=["time", "tick", "seen_time", "seen_tick"],
    )


def publish(folder: StoreFolder, staged: Iterable[Staged]) -> None:
    """Move staged files into place. Call it only once the checkpoint that names them is durable.

    A staged file that is missing was published already.
    """
    changed = set()
    for ledger, staged_name, name in staged:
        if (folder.staging / staged_name).exists():
            (folder.staging / staged_name).replace(folder.tables / ledger / name)
            changed.add(folder.tables / ledger)
    for path in changed:
        sync(path)


def count_rows(folder: StoreFolder, ledger: str, staged: Iterable[Staged]) -> int:
    """The rows that a ledger will hold once `staged` is published, from the files' footers."""
    files = {file.name: file for file in folder.ledger_files(ledger)}
    for of_ledger, staged_name, name in staged:
        if of_ledger == ledger and (folder.staging / staged_name).exists():
            files[name] = folder.staging / staged_name
    rows = 0
    for file in files.values():
        try:
            rows += pq.read_metadata(file).num_rows
        except (pa.ArrowInvalid, OSError) as error:
            raise BeliefwaxError(
                f"{file}: not readable as Parquet; restore it from a backup"
            ) from error
    return rows


def declare(folder: StoreFolder, ledger: Ledger) -> None:
    """Give a ledger a file with no rows, so that a glob finds its columns from the start."""
    path = folder.tables / ledger.name / ledger_file_name(0, 0, 0)
    if not path.exists() or pq.read_schema(path).names != arrow_schema(ledger).names:
        with replacing(path) as scratch:
            parquet_writer(scratch, ledger).close()
