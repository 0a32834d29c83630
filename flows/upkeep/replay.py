"""A store's kept events, run again into a new store that takes over its positions."""

import shutil
from dataclasses import replace
from pathlib import Path

from beliefwax.connectors.store import locks, recovery
from beliefwax.connectors.store.checkpoint import Checkpoint, last_checkpoint
from beliefwax.connectors.store.durable import sync
from beliefwax.connectors.store.folder import Manifest, StoreFolder
from beliefwax.connectors.store.transaction import transaction
from beliefwax.flows.distilling.journal import journal_folder
from beliefwax.flows.process.worker import Report
from beliefwax.flows.run import run
from beliefwax.flows.settings import RunSettings
from beliefwax.flows.upkeep.backup import copy_part, require_empty
from beliefwax.flows.upkeep.kept_events import KeptEvents
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import Rules


def replay(
    folder: StoreFolder,
    state: Path,
    to: StoreFolder,
    rules: Rules | None,
    report: Report,
    *,
    partial: bool,
) -> None:
    """The new store is made under a hidden name, so `to` appears whole or not at all."""
    require_empty(to)
    target = to.path.resolve()
    if target.is_mount() or Path.cwd().is_relative_to(target):
        raise BeliefwaxError(f"{to.path} cannot be replaced; give --to a new folder within it")
    manifest = folder.existing_manifest()
    if (gap := missing_events(manifest)) and not partial:
        raise BeliefwaxError(
            f"{folder.path} lacks some of its events: {gap}; to replay the rest, add --partial"
        )
    with locks.reading(folder):
        new = StoreFolder(target.with_name(f".{target.name}.replaying"))
        with locks.exclusive(new):
            _empty(new)
        try:
            copy_part(folder, new, journal_folder(folder))  # first, as in a backup
            # The shards are not needed, so this also rebuilds a store whose saved state is damaged.
            with last_checkpoint(folder, state, needs_shards=False) as checkpoint:
                _run_again(checkpoint, new, rules or manifest.pinned_rules(), report)
                _copy_positions(checkpoint, new, is_whole=not gap)
            shutil.rmtree(to.locks, ignore_errors=True)
            new.path.replace(target)
        except BaseException:
            shutil.rmtree(new.path, ignore_errors=True)
            raise
    sync(target.parent)


def missing_events(manifest: Manifest) -> str | None:
    """Why a store's kept events are not all that it has read, if they are not."""
    if manifest.format == 1:
        return "it has format 1, which keeps none"
    if manifest.events_from_run is None:
        return "its rules have `keep = false`"
    if manifest.events_from_run > 1:
        began = "began in format 1, and " if manifest.first_format == 1 else ""
        return f"it {began}keeps them only from run {manifest.events_from_run} on"
    return manifest.events_left_out


def _empty(new: StoreFolder) -> None:
    new.manifest_file.unlink(missing_ok=True)
    for entry in new.path.iterdir():
        if entry != new.locks:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _run_again(checkpoint: Checkpoint, new: StoreFolder, rules: Rules, report: Report) -> None:
    source = KeptEvents(checkpoint)
    files = (own for name, own in checkpoint.ledgers.items() if name.startswith("events_"))
    total = sum(file.rows for own in files for file in own)
    run(
        RunSettings(new, rules=rules, replayed=source),
        lambda gauges: report(replace(gauges, file_bytes=total)),
    )
    if not source.done:
        raise BeliefwaxError("the replay was stopped, and has made no store; run it again")


def _copy_positions(checkpoint: Checkpoint, new: StoreFolder, *, is_whole: bool) -> None:
    manifest, committed = new.existing_manifest(), recovery.read_committed(new.state)
    committed.sources |= checkpoint.committed.sources
    manifest.source_partitions = sorted({*manifest.source_partitions, *committed.sources})
    manifest.salt, manifest.forgotten = checkpoint.manifest.salt, checkpoint.manifest.forgotten
    manifest.replayed_subjects = len(manifest.forgotten)
    if not is_whole:
        manifest.events_left_out = "it is a partial replay"
    copy_part(checkpoint.folder, new, checkpoint.folder.imported)
    with transaction(new) as changes:
        recovery.replace_state(changes, new.state, manifest.id, committed)
        changes.replace(new.manifest_file).write_bytes(manifest.text())
        for path, segment in checkpoint.inbox.items():
            changes.replace(new.state / path).write_bytes(segment)
