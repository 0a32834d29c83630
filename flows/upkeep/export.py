"""Published rows into Delta tables, exactly once."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from beliefwax.connectors.lake import LakeTable
from beliefwax.connectors.partitions import WRITERS
from beliefwax.connectors.store import locks
from beliefwax.connectors.store.exports import Position, read_exports, save_exports
from beliefwax.connectors.store.folder import StoreFolder, name_parts
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.tables import arrow_schema, with_schema

if TYPE_CHECKING:
    from beliefwax.flows.upkeep.forget_rows import Erasure

_FILES_IN_A_RUN = 10**9
_LOCK_TIMEOUT = 60.0
_ERASURES = "erasures"
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4")


class Exporter:
    """For one store and one URL. The caller keeps `forget` and `prune` out, or is one of them."""

    def __init__(self, folder: StoreFolder, url: str) -> None:
        self._folder, self._url = folder, url
        self._manifest = folder.existing_manifest()
        self._schemas = {
            n: arrow_schema(each) for n, each in ledgers(self._manifest.pinned_rules()).items()
        }
        self._open: dict[str, tuple[LakeTable, dict[int, Position]]] = {}

    def catch_up(self, *, seal: bool = False) -> Counter[str]:
        """Gives the new rows by ledger. With `seal`, no run may be going on.

        The tables then stand at the start of the next run, so the files so far may be rewritten.
        """
        added: Counter[str] = Counter()
        with locks.acquire(self._folder, "export", _LOCK_TIMEOUT):
            exports = read_exports(self._folder)
            noted = exports.setdefault(self._url, {})
            for ledger in self._schemas:
                if ledger in self._open and self._open[ledger][1] != noted.get(ledger):
                    del self._open[ledger]  # another export has been here
                is_open = ledger in self._open  # it is again only if the commit succeeds
                table, reached = self._open.pop(ledger) if is_open else self._table(ledger)
                save_exports(self._folder, exports)  # before any row, so that `forget` finds them
                added[ledger] = self._append(ledger, table, reached, seal)
                self._open[ledger], noted[ledger] = (table, reached), dict(reached)
            save_exports(self._folder, exports)
        return added

    def erase(self, erasure: "Erasure", forgotten: int) -> None:
        """After a sealed `catch_up`. `forgotten` counts the store's subjects, with these."""
        for ledger, (table, _) in self._open.items():
            own = erasure.elsewhere()
            # By way of a file, since delta-rs cannot read a table from within a write.
            with TemporaryFile(dir=self._folder.path) as spool:
                with pa.ipc.new_stream(spool, self._schemas[ledger], options=_PACKED) as writer:
                    for batch in own.batches(ledger, table.rows()):
                        writer.write_batch(batch)
                spool.seek(0)
                if own.dropped + own.changed:
                    table.replace(pa.ipc.open_stream(spool), {_ERASURES: forgotten})
                else:
                    table.append([], {_ERASURES: forgotten})
            table.vacuum()

    def _table(self, ledger: str) -> tuple[LakeTable, dict[int, Position]]:
        table = LakeTable(self._url, ledger, self._schemas[ledger], self._manifest.id)
        reached = {}
        for writer in range(WRITERS):
            if file := table.counter(f"{writer}/file"):
                reached[writer] = (*divmod(file, _FILES_IN_A_RUN), table.counter(f"{writer}/rows"))
        if reached and table.counter(_ERASURES) < len(self._manifest.forgotten):
            raise BeliefwaxError(
                f"{table} was left out of a `forget`, and holds what that erased; delete the "
                "export, and export again"
            )
        return table, reached

    def _append(
        self, ledger: str, table: LakeTable, reached: dict[int, Position], seal: bool
    ) -> int:
        """Moves `reached` on."""
        paths = self._folder.ledger_files(ledger, self._folder.existing_manifest().pruned)
        unread, now = [], dict(reached)
        for path in paths:
            run, writer, number = name_parts(path.name)
            *file, done = reached.get(writer, (0, 0, 0))
            if [run, number] >= file:
                rows, done = _rows_of(path), done if [run, number] == file else 0
                if rows < done:
                    raise self._is_ahead(table)
                if rows > done:
                    unread.append((path, done, rows))
                    now[writer] = run, number, rows
        next_run = self._folder.existing_manifest().runs + 1
        # A sealed position names the next run, and has no rows.
        if any((run, rows) > (next_run, 0) for run, _, rows in reached.values()):
            raise self._is_ahead(table)
        if seal:
            now = dict.fromkeys(now, (next_run, 0, 0))
        if now != reached:
            counters = {_ERASURES: len(self._manifest.forgotten)}
            for writer, (run, number, rows) in now.items():
                counters |= {
                    f"{writer}/file": run * _FILES_IN_A_RUN + number,
                    f"{writer}/rows": rows,
                }
            parts = (_batches(*part, self._schemas[ledger]) for part in unread)
            table.append(chain.from_iterable(parts), counters)
            reached |= now
        return sum(end - start for _, start, end in unread)

    def _is_ahead(self, table: LakeTable) -> BeliefwaxError:
        return BeliefwaxError(
            f"{table} has rows that {self._folder.path} lacks, as after a restore from a backup; "
            "export elsewhere"
        )


def _rows_of(path: Path) -> int:
    with path.open("rb") as file:  # one open file, since a longer one may take its name
        return int(pq.read_metadata(file).num_rows)


def _batches(path: Path, start: int, end: int, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with path.open("rb") as opened:
        file, first = pq.ParquetFile(opened), 0
        for group in range(file.num_row_groups):
            rows = file.metadata.row_group(group).num_rows
            if start < first + rows and first < end:
                wanted = file.read_row_group(group)[max(0, start - first) : end - first]
                yield from with_schema(wanted, schema).to_batches()
            first += rows
