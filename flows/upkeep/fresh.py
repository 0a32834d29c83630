"""`--fresh`: empty a store, but first set it aside if its input cannot be read again."""

import logging
import os
import shutil
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import msgspec

from beliefwax.connectors.files.survey import why_not_rereadable
from beliefwax.connectors.kafka.survey import why_not_replayable
from beliefwax.connectors.store import locks, names, post_log, recovery
from beliefwax.connectors.store.durable import sync
from beliefwax.connectors.store.folder import Manifest, Pruned, StoreFolder
from beliefwax.connectors.store.recovery import Committed
from beliefwax.connectors.store.staging import publish
from beliefwax.connectors.store.transaction import transaction
from beliefwax.flows.background.alerts import rescue_alerts
from beliefwax.flows.distilling.journal import journal_folder, lock_journal
from beliefwax.flows.settings import RunSettings
from beliefwax.flows.upkeep.files import files_in
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError

log = logging.getLogger(__name__)

_STATE_FILES = ("part-*.sqlite3", "part-*.sqlite3-wal", "store-id", "inbox/*/*")


def start_over(settings: RunSettings, manifest: Manifest) -> None:
    """Leave a store with no rows and no state. The caller leads it, and no worker is alive.

    A crash leaves the store whole, or empty with all that it held set aside.
    """
    folder, state = settings.folder, settings.state
    with locks.rewriting(folder), lock_journal(folder):
        committed = _committed(settings, manifest)
        if not settings.is_disposable and (why := _why_to_keep(settings, committed)):
            aside = _copy_aside(folder, state, committed or Committed())
            log.warning(
                "The old store is moved to %s, since it may be the only record: %s.", aside, why
            )
        rescue_alerts(folder)  # the new store sends those that are unsent
        with transaction(folder) as changes:
            for path in (
                *files_in(folder.tables, folder.pruned, folder.imported, journal_folder(folder)),
                *_state_files(state),
            ):
                changes.delete(path)
            emptied = msgspec.structs.replace(manifest, pruned=Pruned(), events_left_out=None)
            changes.replace(folder.manifest_file).write_bytes(emptied.text())


def _committed(settings: RunSettings, manifest: Manifest) -> Committed | None:
    """None if the recovery state does not say what the ledgers were made from."""
    folder, state = settings.folder, settings.state
    try:
        recovery.check_owner(state, folder, manifest)
        committed = recovery.read_committed(state)
        recovery.check_ledgers(state, folder, manifest.pinned_rules(), committed)
    except BeliefwaxError:
        return None
    return committed


def _why_to_keep(settings: RunSettings, committed: Committed | None) -> str | None:
    if committed is None:
        return "its recovery state is missing, or does not match its ledgers"
    if any(files_in(settings.folder.imported)):
        return "it holds imported logs, which their tools may have deleted"
    if any(files_in(journal_folder(settings.folder))):
        return "it holds what a language model made of exchanges"
    if committed.sources.get(names.POSTED) or post_log.segments(settings.inbox):
        return "it holds posted records"
    if any(files_in(settings.inbox)):
        return "it has read from a pipe"
    for stream in STREAMS:
        if why := why_not_rereadable(stream, committed.files(stream), settings.inputs):
            return why
    return why_not_replayable(settings.subscription, committed.kafka())


def _copy_aside(folder: StoreFolder, state: Path, committed: Committed) -> Path:
    """A whole store, which appears in one step.

    The folder itself stays: it may be a mount point, and other hosts wait on its locks.
    """
    store = folder.path.resolve()
    is_confined = store.is_mount() or not os.access(store.parent, os.W_OK)
    parent = store if is_confined else store.parent
    copy = StoreFolder(parent / f".{store.name}.old")
    shutil.rmtree(copy.path, ignore_errors=True)  # left by a crash
    try:
        for path in files_in(folder.tables, folder.pruned, folder.staging, folder.results):
            _copy(path, copy.path / path.relative_to(folder.path), may_link=True)
        # These are written in place, and the store may yet be continued after a crash here.
        in_place = files_in(folder.checkpoints, folder.imported, journal_folder(folder))
        for path in (folder.manifest_file, *in_place):
            _copy(path, copy.path / path.relative_to(folder.path))
        for path in _state_files(state):
            _copy(path, copy.state / path.relative_to(state))
        publish(copy, committed.staged())
        for path in (*copy.path.rglob("*"), copy.path):
            sync(path)
    except BaseException:
        shutil.rmtree(copy.path, ignore_errors=True)
        raise
    names = (f"{store.name}.old-{datetime.now():%Y-%m-%d}-{number}" for number in count(1))
    aside = next(parent / name for name in names if not (parent / name).exists())
    copy.path.rename(aside)
    sync(parent)
    return aside


def _copy(source: Path, target: Path, *, may_link: bool = False) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if may_link:
        with suppress(OSError):  # some shared volumes have no links
            target.hardlink_to(source)
    if not target.exists():
        shutil.copy2(source, target)


def _state_files(state: Path) -> list[Path]:
    """By name, since a --state-dir may hold other things."""
    return [path for pattern in _STATE_FILES for path in state.glob(pattern)]
