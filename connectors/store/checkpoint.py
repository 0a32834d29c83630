"""A store as it was at its last checkpoint, read while a run may go on."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from beliefwax.connectors.store import locks, recovery
from beliefwax.connectors.store.changelog import check_files, saved_in
from beliefwax.connectors.store.folder import Manifest, Pruned, StoreFolder, may_grow, name_parts
from beliefwax.connectors.store.recovery import Committed
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.errors import BeliefwaxError

_TRIES = 20


class LedgerFile(NamedTuple):
    name: str
    path: Path
    held: BinaryIO | None
    """Open, where a run may yet move or replace it."""
    rows: int
    is_whole: bool
    """False if it has grown since the checkpoint, which has only its first `rows`."""

    def groups(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """The checkpoint's rows, with the checksums of their pages verified."""
        try:
            file, left = (
                pq.ParquetFile(self.held or self.path, page_checksum_verification=True),
                self.rows,
            )
            for group in range(file.num_row_groups):
                if left > 0:
                    yield (table := file.read_row_group(group, columns, use_threads=False)[:left])
                    left -= len(table)
        except (pa.ArrowException, OSError) as error:
            raise _unreadable(self.path, error) from error

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Every row of a whole file, in even parts however small or large its row groups are."""
        try:
            with pq.ParquetFile(
                self.path, page_checksum_verification=True, pre_buffer=False
            ) as file:
                yield from map(pa.table, file.iter_batches(columns=columns, use_threads=False))
        except (pa.ArrowException, OSError) as error:
            raise _unreadable(self.path, error) from error


def whole_file(path: Path) -> LedgerFile:
    """One that no run will change."""
    try:
        return LedgerFile(path.name, path, None, pq.read_metadata(path).num_rows, is_whole=True)
    except (pa.ArrowException, OSError) as error:
        raise _unreadable(path, error) from error


@dataclass
class Checkpoint:
    folder: StoreFolder
    manifest: Manifest
    committed: Committed
    ledgers: dict[str, list[LedgerFile]]
    """In an order that keeps each shard's: by run, then by writer."""
    changelogs: dict[str, BinaryIO]
    inbox: dict[Path, bytes]
    """Piped and posted records that it may not have reached, by their path in the state folder."""

    def summary(self, ledger: str) -> Iterator[pa.Table]:
        """What outlives a ledger's pruned rows."""
        if name := self.manifest.pruned.summaries.get(ledger):
            yield from whole_file(self.folder.pruned / name).groups()

    def saved(self, shard: tuple[str, int]) -> list[Any]:
        """What a shard had saved, by its model and number. Call it once for each."""
        snapshot = self.committed.shards[shard]
        return saved_in(snapshot, self.changelogs.get(snapshot.get("file")))


@contextmanager
def last_checkpoint(
    folder: StoreFolder, state: Path, *, needs_shards: bool = True
) -> Iterator[Checkpoint]:
    """While this is open, nothing erases or prunes the store."""
    folder.existing_manifest()
    with locks.reading(folder):
        for tries_left in reversed(range(_TRIES)):
            with ExitStack() as files:
                try:
                    checkpoint = _open(folder, state, files, needs_shards)
                except (BeliefwaxError, FileNotFoundError):
                    # A run may have taken its next checkpoint meanwhile.
                    if not (tries_left and locks.is_held(folder, "leader")):
                        raise
                    time.sleep(0.1)
                    continue
                yield checkpoint
                return


def _open(folder: StoreFolder, state: Path, files: ExitStack, needs_shards: bool) -> Checkpoint:
    inbox = {}  # first, since a segment is deleted only after the checkpoint that has read it
    for segment in sorted(state.glob("inbox/*/[!.]*")):
        with suppress(FileNotFoundError):
            inbox[segment.relative_to(state)] = segment.read_bytes()
    committed = recovery.read_committed(state)
    manifest = folder.existing_manifest()
    recovery.check_owner(state, folder, manifest)
    pointers = committed.pointers() if needs_shards else []
    check_files(folder, pointers)
    changelogs: dict[str, BinaryIO] = {
        name: files.enter_context((folder.checkpoints / name).open("rb"))
        for name in filter(None, (pointer["file"] for pointer in pointers))
    }
    listed = {}
    for ledger in ledgers(manifest.pinned_rules()):
        listed[ledger] = list(_ledger_files(folder, manifest.pruned, ledger, committed, files))
        held = sum(file.rows for file in listed[ledger]) + manifest.pruned.rows.get(ledger, 0)
        recovery.check_rows(state, folder, ledger, held, committed)
    return Checkpoint(folder, manifest, committed, listed, changelogs, inbox)


def _ledger_files(
    folder: StoreFolder, pruned: Pruned, ledger: str, committed: Committed, files: ExitStack
) -> Iterator[LedgerFile]:
    held = {}
    for of_ledger, staged_name, name in committed.staged():
        if of_ledger == ledger:
            with suppress(FileNotFoundError):  # then it has been published
                held[name] = files.enter_context((folder.staging / staged_name).open("rb"))
    published = folder.ledger_files(ledger, pruned)
    for path in may_grow(published):
        if path.name not in held:
            held[path.name] = files.enter_context(path.open("rb"))
    for name in sorted({*held, *(path.name for path in published)}, key=name_parts):
        path, (run, writer, _) = folder.tables / ledger / name, name_parts(name)
        state = committed.writers.get(f"{writer:02}")
        last_run = state.get("run") if state else None  # format 1 does not say
        last, last_rows = state.get("ends", {}).get(ledger, ("", 0)) if state else ("", 0)
        if last_run is None or run < last_run or (run == last_run and name <= last):
            try:
                rows = pq.read_metadata(held.get(name, path)).num_rows
            except (pa.ArrowException, OSError) as error:
                raise _unreadable(path, error) from error
            wanted = min(rows, last_rows) if name == last else rows
            yield LedgerFile(name, path, held.get(name), wanted, wanted == rows)


def _unreadable(path: Path, error: Exception) -> BeliefwaxError:
    cause = " ".join(str(error).split())[:160]
    return BeliefwaxError(f"{path}: damaged ({cause}); restore it from a backup")
