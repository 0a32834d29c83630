"""The leader's work before a start: every refusal first, and only then any change."""

import os
import shutil
import time
import uuid
from pathlib import Path

import pyarrow.parquet as pq

from beliefwax.connectors.discovery import find_files
from beliefwax.connectors.durable import sync
from beliefwax.connectors.file_reader import unread_bytes
from beliefwax.connectors.folder import FORMAT, Manifest, StoreFolder
from beliefwax.connectors.kafka.positions import survey
from beliefwax.connectors.staging import count_rows, declare, publish
from beliefwax.flows import names, recovery
from beliefwax.flows.pinning import forbidden_changes
from beliefwax.flows.recovery import Committed
from beliefwax.flows.settings import Plan, RunSettings
from beliefwax.operators.shard import SHARDS
from beliefwax.schemas.catalog import MODEL_OF, STREAMS, ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.ledgers import PROGRESS
from beliefwax.schemas.rules import Rules, load_rules, rules_table


def check_call(settings: RunSettings) -> None:
    """Refuse what needs no lock to refuse, so that a mistyped call leaves no folder behind."""
    folder = settings.folder
    load_rules(settings.rules_file)
    if folder.manifest() is None:
        for taken in (folder.tables, folder.staging, folder.results, folder.cache):
            if taken.exists():
                raise BeliefwaxError(
                    f"{folder.path} holds {taken.name}/ but no store.json, so it is not a store; "
                    "restore store.json, or use another --store"
                )
        _plan(settings, Committed(), 0, ())


def open_store(settings: RunSettings, addresses: tuple[str, ...]) -> Plan:
    """Check the store, the rules and the sources; then ready the store for one more run."""
    folder = settings.folder
    found = folder.manifest()
    _check_owner(settings, found)
    manifest = None if settings.fresh else found
    committed = Committed() if manifest is None else recovery.read_committed(settings.state)
    if manifest is not None:
        _check_ledgers(settings, manifest.pinned_rules(), committed)
    rules = _choose_rules(settings, manifest, committed)
    plan = _plan(settings, committed, manifest.runs + 1 if manifest else 1, addresses)

    if manifest is None:
        recovery.delete_state(settings.state)
        shutil.rmtree(settings.inbox, ignore_errors=True)
        folder.clear()
        manifest = Manifest(FORMAT, uuid.uuid4().hex, time.time_ns() // 10**6, SHARDS, 0, [], {})
    listed = {*manifest.source_partitions, *names.FILE_PARTITIONS, *names.KAFKA_PARTITIONS}
    manifest.source_partitions = sorted(listed)
    manifest.runs = plan.run
    manifest.rules = rules_table(rules)
    folder.save(manifest)
    recovery.create_state(settings.state, manifest.id)
    folder.staging.mkdir(exist_ok=True)
    for ledger in ledgers(rules).values():
        declare(folder, ledger)
    sync(folder.tables)
    sync(folder.path)
    settle(folder, committed)
    return plan


def settle(folder: StoreFolder, committed: Committed) -> None:
    """Publish what the last checkpoint staged, and drop what none did. No worker may be alive."""
    publish(folder, committed.staged())
    for leftover in folder.staging.iterdir():
        leftover.unlink()


def _check_owner(settings: RunSettings, manifest: Manifest | None) -> None:
    owner = recovery.owner_of(settings.state)
    is_disposable = settings.fresh and settings.state_dir is None
    if owner is not None and owner != (manifest and manifest.id) and not is_disposable:
        raise BeliefwaxError(
            f"{settings.state}: this recovery state belongs to another store than "
            f"{settings.folder.path}; give the right --state-dir, or an empty one"
        )


def _check_ledgers(settings: RunSettings, rules: Rules, committed: Committed) -> None:
    folder = settings.folder
    for ledger in ledgers(rules):
        held, recorded = count_rows(folder, ledger, committed.staged()), committed.rows(ledger)
        if held and not committed.writers:
            raise BeliefwaxError(
                f"{settings.state}: the recovery state is missing, but the ledgers hold rows that "
                "a run would repeat; give its --state-dir, restore it, or start over with --fresh"
            )
        if held != recorded:
            cause = "files were deleted" if held < recorded else "files were added, or it is old"
            raise BeliefwaxError(
                f"{folder.tables / ledger}: the ledger holds {held:,} rows, but the state records "
                f"{recorded:,} ({cause}); restore both from one backup, or start over with --fresh"
            )


def _choose_rules(settings: RunSettings, manifest: Manifest | None, committed: Committed) -> Rules:
    if manifest is None:
        return load_rules(settings.rules_file)
    if settings.rules_file is None:
        return manifest.pinned_rules()
    given = load_rules(settings.rules_file)
    if given != manifest.pinned_rules() or list(given.places.tags) != list(
        manifest.rules["places"]["tags"]
    ):
        models = _models_in_use(settings.folder, committed)
        for change in forbidden_changes(manifest.pinned_rules(), given, models):
            raise BeliefwaxError(
                f"{settings.rules_file}: these rules would alter stored results: {change}; "
                "undo that, start over with --fresh, or use another --store"
            )
    return given


def _models_in_use(folder: StoreFolder, committed: Committed) -> list[str]:
    staged = [folder.staging / name for of, name, _ in committed.staged() if of == PROGRESS.name]
    files = filter(Path.exists, folder.ledger_files(PROGRESS.name) + staged)
    tables = (pq.ParquetFile(file).read(["stream", "records"]) for file in files)
    streams = {row["stream"] for table in tables for row in table.to_pylist() if row["records"]}
    return sorted({MODEL_OF[stream] for stream in streams})


def _plan(
    settings: RunSettings, committed: Committed, run: int, addresses: tuple[str, ...]
) -> Plan:
    known = {path for stream in STREAMS for path in committed.files(stream)}
    unread = {
        stream: unread_bytes(stream, paths, committed.files(stream), follow=settings.follow)
        for stream, paths in find_files(settings.files, known, follow=settings.follow).items()
    }
    ends = survey(settings.subscription, committed.kafka()) if settings.subscription else {}
    return Plan(
        run,
        addresses,
        {stream: [os.fsencode(path) for path in sizes] for stream, sizes in unread.items()},
        0 if settings.follow else sum(size for sizes in unread.values() for size in sizes.values()),
        [(*where, end) for where, end in ends.items()],
    )
