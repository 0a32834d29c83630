"""Deletes a store's old history and merges its small files, in one transaction."""

from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from beliefwax.analytics.pruned import summaries
from beliefwax.analytics.store import Store, open_ledgers
from beliefwax.connectors.store import locks, recovery
from beliefwax.connectors.store.changelog import check_files
from beliefwax.connectors.store.folder import FORMAT, Manifest, StoreFolder
from beliefwax.connectors.store.pruned import drop_expired, unviewed
from beliefwax.connectors.store.recovery import Committed
from beliefwax.connectors.store.transaction import Transaction, finish, transaction
from beliefwax.flows.preflight import recover
from beliefwax.flows.run import run
from beliefwax.flows.settings import RunSettings
from beliefwax.flows.upkeep.prune_files import LedgerCut
from beliefwax.flows.upkeep.prune_summaries import clock_of, next_generation
from beliefwax.flows.upkeep.sealing import seal_exports
from beliefwax.flows.upkeep.shards import rewritten_states
from beliefwax.operators.models.queen import Queen
from beliefwax.operators.models.queen.pruning import prune_sessions
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import as_instant

_QUERY_SECONDS = 10.0
_SPARED_RECORDS = 100  # a session that goes on with no more old ones than this is left whole


class Size(NamedTuple):
    files: int
    bytes: int


class Outcome(NamedTuple):
    before: datetime
    rows: Counter[str]
    sessions: int
    undated: int
    """Rows that have no time, and stay."""
    had: Size
    has: Size


def prune(folder: StoreFolder, state: Path, before: datetime) -> Outcome:
    _upgrade(folder, state)
    with locks.exclusive(folder):
        committed = _recovered(folder, state)
        seal_exports(folder)
        with ExitStack() as no_queries:
            _await_queries(folder, folder.existing_manifest().pruned.generation - 1, no_queries)
            drop_expired(folder)
        had, before = _size(folder), _not_far_ahead(folder, before)
        try:
            with ExitStack() as no_queries, transaction(folder) as changes:
                manifest, cuts = _prune_ledgers(folder, before, changes)
                sessions = _prune_state(folder, manifest, committed, before, changes)
                recovery.replace_state(changes, state, manifest.id, committed)
                changes.replace(folder.manifest_file).write_bytes(manifest.text())
                for path in folder.cache.glob("*"):  # they count rows within files
                    changes.delete(path)
                _await_queries(folder, manifest.pruned.generation - 1, no_queries)
        finally:
            if not folder.transaction_file.exists():
                drop_expired(folder)  # the old summaries, or after a failure the new ones
        rows = Counter({name: cut.rows for name, cut in cuts.items()})
        return Outcome(
            before, rows, sessions, sum(cut.undated for cut in cuts.values()), had, _size(folder)
        )


def _upgrade(folder: StoreFolder, state: Path) -> None:
    """By a run with no input."""
    if not folder.transaction_file.exists() and folder.existing_manifest().format < FORMAT:
        run(RunSettings(folder, state_dir=state), lambda gauges: None)


def _recovered(folder: StoreFolder, state: Path) -> Committed:
    """Refuse a store that a run would, and publish what a crash has left staged."""
    finish(folder)
    manifest = folder.existing_manifest()
    recovery.check_owner(state, folder, manifest)
    committed = recovery.read_committed(state)
    recovery.check_ledgers(state, folder, manifest.pinned_rules(), committed)
    check_files(folder, committed.pointers())
    recover(folder, committed)
    return committed


def _not_far_ahead(folder: StoreFolder, before: datetime) -> datetime:
    """A cut in the future would shut out the records and the questions of the time until then."""
    if before <= (latest := datetime.now(UTC)):
        return before
    with open_ledgers(Store(folder.path)) as view:
        for name, ledger in view.declared.items():
            if clock := clock_of(ledger):
                latest = max(latest, view.scan(name).select(clock).max().collect().item() or latest)
    return before if before <= latest else latest + timedelta.resolution


def _await_queries(folder: StoreFolder, generation: int, held: ExitStack) -> None:
    if not held.enter_context(unviewed(folder, generation, _QUERY_SECONDS)):
        raise BeliefwaxError(
            f"{folder.path}: a query is still reading this store, and nothing is pruned; try again"
        )


def _prune_ledgers(
    folder: StoreFolder, before: datetime, changes: Transaction
) -> tuple[Manifest, dict[str, LedgerCut]]:
    with open_ledgers(Store(folder.path)) as view:
        keys = {name: summary.key for name, summary in summaries(view, before).items()}
        cuts = {
            name: LedgerCut(folder, ledger, keys.get(name, ()), before)
            for name, ledger in view.declared.items()
        }
        counts = {name: cut.rows for name, cut in cuts.items()}
        old = {name: cut.old_rows for name, cut in cuts.items()}
        manifest = next_generation(view, before, counts, old)
    manifest.pruned = replace(manifest.pruned, rewrites=manifest.pruned.rewrites + 1)
    for cut in cuts.values():
        cut.rewrite(changes)
    return manifest, cuts


def _prune_state(
    folder: StoreFolder,
    manifest: Manifest,
    committed: Committed,
    before: datetime,
    changes: Transaction,
) -> int:
    """Gives the number of finished sessions."""
    for writer in committed.writers.values():  # its last file may be merged, and will not grow
        writer["run"], writer["ends"] = manifest.runs + 1, {}
    suffix = f"pruned-{manifest.pruned.generation}"
    states = rewritten_states(folder, manifest, committed, changes, suffix, [Queen.name])
    return sum(prune_sessions(state, as_instant(before), _SPARED_RECORDS) for _, state in states)


def _size(folder: StoreFolder) -> Size:
    paths = [*folder.tables.glob("*/*.parquet"), *folder.pruned.glob("*.parquet")]
    return Size(len(paths), sum(path.stat().st_size for path in paths))
