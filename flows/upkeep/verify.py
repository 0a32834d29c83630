"""Reads every byte that a store's results and its next run depend on."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from beliefwax.connectors.store import post_log, recovery
from beliefwax.connectors.store.checkpoint import Checkpoint, last_checkpoint
from beliefwax.connectors.store.folder import FORMAT, StoreFolder
from beliefwax.flows.distilling.journal import journal_folder
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.tables import arrow_schema


def verify(folder: StoreFolder, state: Path) -> tuple[Counter[str], list[str]]:
    """The rows of each ledger, and every fault found. Raises where it cannot get that far."""
    with last_checkpoint(folder, state) as checkpoint:
        recovery.check_integrity(state)
        faults = [*_in_ledgers(checkpoint), *_in_summaries(checkpoint), *_in_shards(checkpoint)]
        faults += [*_in_posts(state / "inbox"), *_in_other_files(folder)]
        files = checkpoint.ledgers.items()
        return Counter({name: sum(file.rows for file in own) for name, own in files}), faults


def _in_ledgers(checkpoint: Checkpoint) -> Iterator[str]:
    for name, ledger in ledgers(checkpoint.manifest.pinned_rules()).items():
        schema = arrow_schema(ledger)
        for file in checkpoint.ledgers[name]:
            try:
                for group in file.groups():
                    group.validate(full=True)
                    if checkpoint.manifest.format == FORMAT and group.schema != schema:
                        raise ValueError("its columns are not the ledger's")
            except BeliefwaxError as error:
                yield str(error)
            except ValueError as error:
                yield f"{file.path}: damaged ({error}); restore it from a backup"


def _in_summaries(checkpoint: Checkpoint) -> Iterator[str]:
    for ledger in checkpoint.manifest.pruned.summaries:
        try:
            for group in checkpoint.summary(ledger):
                group.validate(full=True)
        except (BeliefwaxError, ValueError) as error:
            yield str(error)


def _in_posts(inbox: Path) -> Iterator[str]:
    for segment in post_log.segments(inbox):
        try:
            post_log.last_in(segment)
        except BeliefwaxError as error:
            yield str(error)


def _in_other_files(folder: StoreFolder) -> Iterator[str]:
    databases = (*folder.imported.rglob("*.sqlite3"), *journal_folder(folder).glob("*.sqlite3"))
    for path in (*folder.path.glob("*.json"), *databases):
        try:
            if path.suffix == ".sqlite3":
                with closing(sqlite3.connect(path)) as index:
                    if (verdict := index.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
                        raise sqlite3.DatabaseError(verdict)
            elif path.stem in ("exports", "alerts"):
                msgspec.json.decode(path.read_bytes())
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            if "locked" not in str(error):  # as it is while an import writes
                yield f"{path}: damaged ({error}); restore it from a backup"


def _in_shards(checkpoint: Checkpoint) -> Iterator[str]:
    for shard in checkpoint.committed.shards:
        try:
            checkpoint.saved(shard)
        except BeliefwaxError as error:
            yield str(error)
