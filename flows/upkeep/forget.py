"""Erases subjects from every byte of a store, in one transaction."""

import os
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from beliefwax.analytics.store import Store, open_ledgers
from beliefwax.connectors.store import locks, recovery
from beliefwax.connectors.store.folder import FORMAT, Manifest, StoreFolder, name_parts
from beliefwax.connectors.store.pruned import drop_expired
from beliefwax.connectors.store.recovery import Committed
from beliefwax.connectors.store.transaction import Transaction, finish, transaction
from beliefwax.flows.distilling.forgetting import forget_exchanges
from beliefwax.flows.distilling.journal import lock_journal
from beliefwax.flows.pinning import without_forgotten
from beliefwax.flows.run import run
from beliefwax.flows.settings import RunSettings, plan_file
from beliefwax.flows.upkeep.forget_imports import forget_imports, texts_in, unread_imports
from beliefwax.flows.upkeep.forget_rows import Erasure, Named
from beliefwax.flows.upkeep.sealing import seal_exports
from beliefwax.flows.upkeep.shards import rewritten_states
from beliefwax.operators.forgetting import StateEraser
from beliefwax.schemas.catalog import STREAMS, ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.forgetting.mentions import Mentions

_OWN_ENTRIES = {
    *("store.json", "exports.json", "alerts.json", "backup.json", "report.html", "tables"),
    *("staging", "state", "checkpoints", "imported", "locks", "cache", "results", "demo-events"),
    *("pruned", "distilled"),
}


def count(folder: StoreFolder, named: Named) -> Erasure:
    """What `forget` would do to the published rows. It changes nothing."""
    folder.existing_manifest()
    with locks.reading(folder), open_ledgers(Store(folder.path)) as view:
        erasure = Erasure(view, named, view.manifest.salt or uuid.uuid4().hex)
        for ledger in view.declared:
            for path in folder.ledger_files(ledger, view.manifest.pruned):
                erasure.file(ledger, path, None)
        for ledger, name in view.manifest.pruned.summaries.items():
            erasure.file(ledger, folder.pruned / name, None)
    return erasure


def forget(
    settings: RunSettings, named: Named, outside: Sequence[Callable[[Erasure], None]] = ()
) -> Erasure:
    """`outside` erases elsewhere. It runs before the commit, after which the names are gone."""
    folder = settings.folder
    _apply_waiting_work(settings)
    with locks.exclusive(folder), lock_journal(folder), transaction(folder) as changes:
        manifest, committed = folder.existing_manifest(), recovery.read_committed(settings.state)
        waiting = [*folder.staging.glob("*"), *settings.inbox.glob("*/*")]
        if manifest.format < FORMAT or waiting or unread_imports(folder, committed):
            raise BeliefwaxError(f"{folder.path} was not at rest, and nothing is erased; try again")
        if not manifest.salt:  # saved first, so that a retry gives the same placeholders
            manifest.salt = uuid.uuid4().hex
            folder.save(manifest)
        exports = seal_exports(folder)
        drop_expired(folder)
        with open_ledgers(Store(folder.path)) as view:
            erasure = Erasure(view, named, manifest.salt)
        _erase_ledgers(folder, manifest, committed, erasure, changes)
        in_state = StateEraser(erasure.eraser, erasure.traces, erasure.placeholders)
        suffix = f"{manifest.runs:06}-0"
        for model, state in rewritten_states(folder, manifest, committed, changes, suffix):
            in_state.erase(model, state)
        forget_imports(folder, erasure.eraser, committed, changes)
        forget_exchanges(folder, erasure.eraser, changes)
        _erase_paths(committed, erasure.eraser.mentions)
        recovery.replace_state(changes, settings.state, manifest.id, committed)
        _erase_other_files(folder, erasure, changes)
        manifest.rules = without_forgotten(manifest.rules, erasure.eraser)
        manifest.forgotten += [each for each in erasure.subjects if each not in manifest.forgotten]
        changes.replace(folder.manifest_file).write_bytes(manifest.text())
        for export in exports:
            export.erase(erasure, len(manifest.forgotten))
        for erase in outside:
            erase(erasure)
    erasure.note_left(texts_in([committed.sources, manifest.rules]))
    return erasure


def foreign_entries(folder: StoreFolder) -> list[Path]:
    """What else lies in the store's folder, which `forget` leaves alone."""
    return sorted(each for each in folder.path.iterdir() if each.name not in _OWN_ENTRIES)


def _apply_waiting_work(settings: RunSettings) -> None:
    """A run upgrades the store, publishes what a crash left, and applies what waits in it."""
    folder = settings.folder
    if not folder.transaction_file.exists():
        folder.existing_manifest()
    with locks.exclusive(folder):
        finish(folder)
    imported = [str(folder.imported)] if any(folder.imported.glob("*.jsonl")) else []
    run(RunSettings(folder, tuple(imported), state_dir=settings.state_dir), lambda gauges: None)


def _erase_ledgers(
    folder: StoreFolder,
    manifest: Manifest,
    committed: Committed,
    erasure: Erasure,
    changes: Transaction,
) -> None:
    for ledger in ledgers(manifest.pinned_rules()):
        for path in folder.ledger_files(ledger):
            if dropped := erasure.file(ledger, path, changes):
                committed.writers[f"{name_parts(path.name)[1]:02}"]["rows"][ledger] -= dropped
    for ledger, name in manifest.pruned.summaries.items():
        erasure.file(ledger, folder.pruned / name, changes)


def _erase_paths(committed: Committed, mentions: Mentions) -> None:
    """A file is known by its content, so one whose path is erased is not read twice."""

    def has_name(*paths: str) -> bool:
        return any(mentions.is_in(os.fsencode(path)) for path in paths)

    for files in map(committed.files, STREAMS):
        if "contents" not in files:
            continue
        for position in files["contents"].values():
            if has_name(position["path"]):
                position["path"] = mentions.value(
                    position["path"].encode(errors="replace").decode()
                )
        files["paths"] = {path: seen for path, seen in files["paths"].items() if not has_name(path)}
        files["rotated"] = {
            to: was for to, was in files["rotated"].items() if not has_name(to, was)
        }


def _erase_other_files(folder: StoreFolder, erasure: Erasure, changes: Transaction) -> None:
    """What can be made again is deleted, and so is whatever a crash left half written."""
    derived = [*folder.cache.rglob("*"), *folder.results.rglob("*"), folder.path / "report.html"]
    derived += [*folder.path.glob("demo-events/*.jsonl"), plan_file(folder)]
    for path in filter(Path.is_file, (*derived, *folder.path.rglob(".*.tmp"))):
        changes.delete(path)
    if (alerts := folder.path / "alerts.json").exists():
        is_subject, mentions = erasure.eraser.is_subject, erasure.eraser.mentions
        kept = {
            group: [each for each in own if not is_subject(each["agent"], "agent", "session")]
            for group, own in msgspec.json.decode(alerts.read_bytes()).items()
        }
        kept = mentions.value(kept, mentions.spared)
        changes.replace(alerts).write_bytes(msgspec.json.encode(kept))
