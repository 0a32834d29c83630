"""One ledger's part in `prune`: which of its rows are old, and its files without them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pyarrow as pa

from beliefwax.analytics.ledgers import TIME
from beliefwax.connectors.store.checkpoint import LedgerFile, whole_file
from beliefwax.connectors.store.folder import StoreFolder, name_parts
from beliefwax.connectors.store.staging import parquet_writer
from beliefwax.connectors.store.transaction import Transaction
from beliefwax.flows.upkeep.prune_summaries import clock_of
from beliefwax.schemas.ledgers import Ledger
from beliefwax.schemas.tables import arrow_schema, with_schema

_SMALL_BYTES = 8 * 1024 * 1024
_MERGED_BYTES = 32 * 1024 * 1024
_GROUP_ROWS = 100_000
_GROUP_BYTES = 32 * 1024 * 1024


@dataclass
class _File:
    content: LedgerFile
    written: datetime
    """When it was, or any before it if later. This dates the rows that have no time."""
    old: int = 0
    undated: int = 0
    """Of the rows that stay."""

    @property
    def left(self) -> int:
        return self.content.rows - self.old

    @property
    def bytes_left(self) -> int:
        return self.content.path.stat().st_size * self.left // self.content.rows


class LedgerCut:
    def __init__(
        self, folder: StoreFolder, ledger: Ledger, key: tuple[str, ...], before: datetime
    ) -> None:
        """Each value of `key` is to lose its first rows, with none left among them."""
        self._ledger, self._before, self._key = ledger, before, key
        self._clock = clock_of(ledger)
        self._with_old_rows: pl.Series | None = None
        self._files: list[_File] = []
        self._empty: list[Path] = []
        written = 0.0
        for path in sorted(folder.ledger_files(ledger.name), key=lambda p: name_parts(p.name)):
            if (content := whole_file(path)).rows:
                written = max(written, path.stat().st_mtime)
                self._files.append(_File(content, datetime.fromtimestamp(written, UTC)))
            elif name_parts(path.name)[0]:  # run 0's declares the columns
                self._empty.append(path)
        self._count()
        if key and self._clock == "seen_time" and self.rows and self.undated:
            hashes = (frame.select(self._hash).to_series().unique() for frame in self.old_rows())
            self._with_old_rows = pl.concat(hashes).unique().implode()
            self._count()

    @property
    def rows(self) -> int:
        """Those that go."""
        return sum(file.old for file in self._files)

    @property
    def undated(self) -> int:
        return sum(file.undated for file in self._files)

    def old_rows(self) -> Iterator[pl.DataFrame]:
        for file in self._files:
            for batch in file.content.batches() if file.old else ():
                yield pl.DataFrame(batch).filter(self._is_old(file))

    def rewrite(self, changes: Transaction) -> None:
        """Only neighbours are merged, under the last one's name, so replay's order holds."""
        for path in (*self._empty, *(file.content.path for file in self._files if not file.left)):
            changes.delete(path)
        for files in self._neighbours():
            *others, last = files
            if others or last.old:
                scratch = changes.replace(last.content.path)
                self._write(files, scratch)
                os.utime(scratch, (last.written.timestamp(),) * 2)
            for file in others:
                changes.delete(file.content.path)

    @property
    def _hash(self) -> pl.Expr:
        return pl.struct(self._key).hash()

    @property
    def _time(self) -> pl.Expr:
        return pl.col(self._clock) if self._clock else pl.repeat(None, pl.len(), dtype=TIME)

    def _is_old(self, file: _File) -> pl.Expr:
        is_old = self._time.fill_null(file.written) < self._before
        if self._with_old_rows is None:
            return is_old
        return is_old | (self._time.is_null() & self._hash.is_in(self._with_old_rows))

    def _count(self) -> None:
        columns = [self._clock or "offset", *(() if self._with_old_rows is None else self._key)]
        for file in self._files:
            file.old = file.undated = 0
            is_old = self._is_old(file)
            for batch in map(pl.DataFrame, file.content.batches(columns)):
                file.old += batch.select(is_old.sum()).item()
                file.undated += batch.select((self._time.is_null() & ~is_old).sum()).item()

    def _neighbours(self) -> Iterator[list[_File]]:
        files: list[_File] = []
        size, day = 0, None
        for file in self._files:
            if not file.left:
                continue
            # Merged with each day's new ones, rows with no time would never grow old.
            ages = day is not None and day != file.written.date()
            is_small = file.bytes_left < _SMALL_BYTES
            if files and (ages or not is_small or size >= _MERGED_BYTES):
                yield files
                files, size, day = [], 0, None
            files.append(file)
            size += file.bytes_left if is_small else _MERGED_BYTES
            day = file.written.date() if file.undated else day
        if files:
            yield files

    def _write(self, files: list[_File], path: Path) -> None:
        schema, rows, size = arrow_schema(self._ledger), 0, 0
        waiting: list[pa.Table] = []
        with parquet_writer(path, self._ledger) as writer:
            for batch in (batch for file in files for batch in self._rows_left(file)):
                waiting.append(with_schema(batch, schema))
                rows, size = rows + len(batch), size + batch.nbytes
                if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
                    writer.write_table(pa.concat_tables(waiting))
                    waiting, rows, size = [], 0, 0
            if rows:
                writer.write_table(pa.concat_tables(waiting))

    def _rows_left(self, file: _File) -> Iterator[pa.Table]:
        for batch in file.content.batches():
            if file.old:
                dated = pl.DataFrame(batch.select([self._clock or "offset", *self._key]))
                batch = batch.filter(dated.select(~self._is_old(file)).to_series().to_arrow())
            yield batch
