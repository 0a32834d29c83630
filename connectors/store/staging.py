"""Ledger files on their way from the staging folder into `tables/`."""

import math
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from beliefwax.connectors.store.durable import replacing, sync
from beliefwax.connectors.store.folder import Pruned, StoreFolder, ledger_file_name
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import Instant
from beliefwax.schemas.ledgers import Json, Ledger
from beliefwax.schemas.tables import arrow_schema

Staged = tuple[str, str, str]
"""A ledger, the file's name in staging, and the name that it is published under."""

_GROUP_ROWS = 100_000
_HELD_ROWS = 64_000  # fewer than a backlog's batch, so that none waits in memory for the next
_GROW_TO_BYTES = 1024 * 1024, 8 * 1024 * 1024
"""The least and the most. In between it is eight checkpoints' worth, to spare a quiet disk."""
_GROW_TO_VERSIONS, _TINY_BYTES = 128, 256 * 1024
"""Each version is written whole, so after that many only a tiny file goes on."""
_MERGED_FROM = 16  # row groups
_MAGIC = b"PAR1"
_UNIQUE_TEXT = {"episode_id", "id"}


class GrowingFile:
    """The file that one writer is filling for one ledger.

    To avoid small files, a small one is staged again with its old row groups and the new, and is
    published over the same name. Old groups keep their bytes, until they are many and are merged.
    """

    def __init__(
        self, folder: StoreFolder, ledger: Ledger, run: int, writer: int, seconds: float = math.inf
    ) -> None:
        """A file grows for `seconds` at most."""
        self._seconds = seconds
        self._began = 0.0
        self._folder = folder
        self._ledger = ledger
        self._run = run
        self._writer = writer
        self._number = 0
        self._version = self._first_version = 0
        self._buffer: list[pa.RecordBatch] = []
        self._buffered_rows = 0
        self._open: tuple[pa.NativeFile, pq.ParquetWriter] | None = None
        self._earlier: tuple[bytes, pq.FileMetaData] | None = None
        """The row groups of the file so far, and its footer, while it may grow."""
        self.end: tuple[str, int] | None = None
        """The file that was last staged, and its rows."""

    def write(self, batch: pa.RecordBatch) -> None:
        self._buffer.append(batch)
        self._buffered_rows += batch.num_rows
        if self._buffered_rows >= _HELD_ROWS:
            self._flush()

    def stage(self) -> Staged | None:
        """Make what was written since the last call durable, outside `tables/`."""
        self._flush()
        if self._open is None:
            return None
        (sink, writer), self._open = self._open, None
        writer.close()
        sink.close()
        with self._path().open("r+b") as file:
            footer = self._finish(file, writer.writer.metadata)
            if self._has_small_groups(footer, file.seek(0, os.SEEK_END)):
                self._merge_groups(file)
            file.flush()
            os.fsync(file.fileno())
        staged = (self._ledger.name, self._path().name, self._published_name())
        self.end = self._published_name(), footer.num_rows
        self._version += 1
        self._number += self._earlier is None
        return staged

    def _flush(self) -> None:
        if not self._buffer:
            return
        if self._open is None:
            sink = pa.OSFile(str(self._path()), "wb")
            self._open = sink, parquet_writer(sink, self._ledger)
            if self._earlier is not None:  # copied, since to encode them again is far slower
                sink.write(self._earlier[0][len(_MAGIC) :])
            else:
                self._began, self._first_version = time.monotonic(), self._version
        group = pa.Table.from_batches(self._buffer)
        self._buffer, self._buffered_rows = [], 0
        self._open[1].write_table(group)

    def _finish(self, file: BinaryIO, footer: pq.FileMetaData) -> pq.FileMetaData:
        """Make the footer list the earlier row groups too."""
        file.seek(-8, os.SEEK_END)  # the footer's length, and the magic
        end = added = file.tell() - int.from_bytes(file.read(4), "little")
        if self._earlier is not None:
            added -= len(self._earlier[0])
            self._earlier[1].append_row_groups(footer)
            footer, alone = self._earlier[1], pa.BufferOutputStream()
            footer.write_metadata_file(alone)
            file.seek(end)
            file.write(alone.getvalue()[len(_MAGIC) :])
            file.truncate()
        least, most = _GROW_TO_BYTES
        may_grow = (
            end < min(max(8 * added, least), most)
            and (self._version - self._first_version < _GROW_TO_VERSIONS or end < _TINY_BYTES)
            and time.monotonic() - self._began < self._seconds
        )
        file.seek(0)
        self._earlier = (file.read(end), footer) if may_grow else None
        return footer

    def _has_small_groups(self, footer: pq.FileMetaData, size: int) -> bool:
        """One that was merged as it grew is merged again at its end, however few are new."""
        versions = self._version - self._first_version if self._earlier is None else 0
        return max(footer.num_row_groups, versions) >= _MERGED_FROM and size < 2 * _GROW_TO_BYTES[1]

    def _merge_groups(self, file: BinaryIO) -> None:
        """A reader pays for each row group, however small.

        A file that grows on is merged for its next version, where those who follow it need only
        the group that is new.
        """
        rows = pq.ParquetFile(file).read(use_threads=False)
        with parquet_writer(sink := pa.BufferOutputStream(), self._ledger) as writer:
            writer.write_table(rows.cast(writer.schema), _GROUP_ROWS)
        merged, footer = sink.getvalue().to_pybytes(), writer.writer.metadata
        if self._earlier is None:
            file.seek(0)
            file.truncate(file.write(merged))
        else:
            self._earlier = merged[: -8 - int.from_bytes(merged[-8:-4], "little")], footer

    def _published_name(self) -> str:
        return ledger_file_name(self._run, self._writer, self._number)

    def _path(self) -> Path:
        name = f"{self._ledger.name}.{self._published_name()}.{self._version}.staged"
        return self._folder.staging / name


def parquet_writer(
    path: Path | pa.NativeFile | BinaryIO, ledger: Ledger, schema: pa.Schema | None = None
) -> pq.ParquetWriter:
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
        schema or arrow_schema(ledger),
        use_dictionary=repeating,
        compression=dict.fromkeys(repeating, "snappy"),
        column_encoding=dict.fromkeys(whole_numbers, "DELTA_BINARY_PACKED"),
        max_rows_per_page=_GROUP_ROWS,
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
    """The rows that a ledger will hold once `staged` is published, and those pruned from it."""
    pruned = manifest.pruned if (manifest := folder.manifest()) else Pruned()
    files = {file.name: file for file in folder.ledger_files(ledger, pruned)}
    for of_ledger, staged_name, name in staged:
        if of_ledger == ledger and (folder.staging / staged_name).exists():
            files[name] = folder.staging / staged_name
    rows = pruned.rows.get(ledger, 0)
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
