"""The leader's work before a start: every refusal first, and only then any change."""

import logging
import os
import shlex
import shutil
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from beliefwax.connectors.files.survey import survey_files
from beliefwax.connectors.kafka.survey import survey
from beliefwax.connectors.mapping.topics import check_topic_maps
from beliefwax.connectors.store import names, recovery
from beliefwax.connectors.store.changelog import check_files, drop_unused
from beliefwax.connectors.store.durable import sync
from beliefwax.connectors.store.folder import FORMAT, Manifest, StoreFolder
from beliefwax.connectors.store.recovery import Committed
from beliefwax.connectors.store.staging import declare, publish
from beliefwax.connectors.store.transaction import finish
from beliefwax.flows.background.alerts import rescue_alerts
from beliefwax.flows.pinning import check_weights, for_store, forbidden_changes
from beliefwax.flows.settings import Plan, RunSettings
from beliefwax.flows.upkeep.fresh import start_over
from beliefwax.operators.runtime.shard import SHARDS
from beliefwax.schemas.catalog import MODEL_OF, ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.ledgers import PROGRESS
from beliefwax.schemas.rules import Rules, load_rules, rules_table

log = logging.getLogger(__name__)


class Checked(NamedTuple):
    """What `check_call` has read, so that nothing is read twice: the rules may be a pipe."""

    rules: Rules | None = None
    """None keeps those that the store has pinned."""
    first_plan: Plan | None = None
    """Made only where there was no store."""


def check_call(settings: RunSettings) -> Checked:
    """Refuse what needs no lock to refuse, so that a mistyped call leaves no folder behind."""
    folder = settings.folder
    rules = load_rules(settings.rules_file) if settings.rules_file else settings.rules
    if folder.manifest() is not None or folder.transaction_file.exists():
        return Checked(rules)
    for taken in (folder.tables, folder.staging, folder.results, folder.cache, folder.imported):
        if taken.exists():
            raise BeliefwaxError(
                f"{folder.path} holds {taken.name}/ but no store.json, so it is not a store; "
                "restore store.json, or use another --store"
            )
    return Checked(rules, _plan(settings, Committed(), run=1))


def open_store(settings: RunSettings, checked: Checked) -> Plan:
    """Check the store, the rules and the sources; then ready the store for one more run."""
    folder = settings.folder
    finish(folder)
    found = folder.manifest()
    if not settings.fresh or settings.state_dir is not None:
        recovery.check_owner(settings.state, folder, found)
    if found is None or settings.fresh:
        manifest, rules, plan = _create(settings, checked, found)
    else:
        manifest, rules, plan = _resume(settings, checked, found)

    manifest.events_from_run = (manifest.events_from_run or plan.run) if rules.events.keep else None
    manifest.source_partitions = sorted({*manifest.source_partitions, *names.SOURCE_PARTITIONS})
    manifest.runs, manifest.rules = plan.run, rules_table(rules)
    folder.save(manifest)
    recovery.create_state(settings.state, manifest.id)
    folder.staging.mkdir(exist_ok=True)
    folder.checkpoints.mkdir(exist_ok=True)
    for ledger in ledgers(rules).values():
        declare(folder, ledger)
    sync(folder.tables)
    sync(folder.path)
    return plan


def _create(
    settings: RunSettings, checked: Checked, old: Manifest | None
) -> tuple[Manifest, Rules, Plan]:
    rules = checked.rules or load_rules()
    check_weights(rules, None)
    plan = checked.first_plan or _plan(settings, Committed(), run=1)

    if old is not None:
        start_over(settings, old)
    recovery.delete_state(settings.state)
    shutil.rmtree(settings.inbox, ignore_errors=True)
    settings.folder.clear()
    created_ms, defaults = time.time_ns() // 10**6, rules_table(load_rules())
    manifest = Manifest(FORMAT, uuid.uuid4().hex, created_ms, SHARDS, 0, [], {}, defaults, FORMAT)
    if old is not None and old.forgotten:  # starting over must not bring them back
        manifest.salt, manifest.forgotten = old.salt, old.forgotten
        manifest.rules = rules_table(rules)
        rules = for_store(rules, manifest)
    return manifest, rules, plan


def _resume(
    settings: RunSettings, checked: Checked, manifest: Manifest
) -> tuple[Manifest, Rules, Plan]:
    folder = settings.folder
    committed, pinned = recovery.read_committed(settings.state), manifest.pinned_rules()
    rules = for_store(checked.rules, manifest) if checked.rules else pinned
    check_weights(rules, pinned)
    recovery.check_ledgers(settings.state, folder, pinned, committed)
    check_files(folder, committed.pointers())
    _check_rules(settings, pinned, rules, committed)
    plan = _plan(settings, committed, run=manifest.runs + 1)

    recover(folder, committed)
    if manifest.format < FORMAT:
        from beliefwax.flows.upkeep.upgrade import upgrade_ledgers  # Polars is slow to import

        log.info(
            "Upgrading %s to format %d; earlier releases will not open it.", folder.path, FORMAT
        )
        upgrade_ledgers(folder, pinned)
        rescue_alerts(folder)
        manifest.format = FORMAT
    return manifest, rules, plan


def recover(folder: StoreFolder, committed: Committed) -> None:
    """Publish what the last checkpoint staged, and drop what none did. No worker may be alive."""
    publish(folder, committed.staged())
    for leftover in folder.staging.glob("*"):
        leftover.unlink()
    drop_unused(folder, committed.pointers())


def _check_rules(settings: RunSettings, pinned: Rules, given: Rules, committed: Committed) -> None:
    if given == pinned and list(given.places.tags) == list(pinned.places.tags):
        return  # with no need to read the progress ledger
    store, rules = str(settings.folder.path), str(settings.rules_file)
    for change in forbidden_changes(pinned, given, _models_in_use(settings.folder, committed)):
        raise BeliefwaxError(
            f"{settings.rules_file}: these rules would alter stored results: {change}; "
            "undo that, or make a store with them from this one's events: "
            + shlex.join(["beliefwax", "replay", "--store", store, "--to", "NEW", "--rules", rules])
        )


def _models_in_use(folder: StoreFolder, committed: Committed) -> list[str]:
    staged = [folder.staging / name for of, name, _ in committed.staged() if of == PROGRESS.name]
    pruned = folder.pruned.glob(f"{PROGRESS.name}-*")
    files = filter(Path.exists, [*folder.ledger_files(PROGRESS.name), *staged, *pruned])
    tables = (pq.ParquetFile(file).read(["stream", "records"]) for file in files)
    streams = {row["stream"] for table in tables for row in table.to_pylist() if row["records"]}
    return sorted({MODEL_OF[stream] for stream in streams})


def _plan(settings: RunSettings, committed: Committed, run: int) -> Plan:
    unread = survey_files(settings.inputs, committed.files)
    ends = {}
    if settings.subscription:
        readers = map(committed.sources.get, names.KAFKA_PARTITIONS)
        check_topic_maps(settings.subscription.topics(), settings.map, readers)
        ends = survey(settings.subscription, committed.kafka(), create=settings.create_topics)
    return Plan(
        run,
        settings.addresses,
        {stream: [os.fsencode(path) for path in sizes] for stream, sizes in unread.items()},
        0 if settings.follow else sum(size for sizes in unread.values() for size in sizes.values()),
        [(*where, end) for where, end in ends.items()],
        settings.maps,
        settings.keep and settings.keep / 20,
    )
