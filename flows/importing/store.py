"""A store as the destination of an import: event files inside it, and a run that reads them."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from beliefwax.connectors.store import locks
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.importing.importer import Importer
from beliefwax.flows.importing.index import Index
from beliefwax.flows.settings import RunSettings, stop_file
from beliefwax.schemas.rules import PRESETS, Rules, load_rules, read_table, rules_from, rules_table

log = logging.getLogger(__name__)

PRESET = PRESETS / "coding-agents.toml"

_LOCK_TIMEOUT = 2.0
READ_BY_STORE = "bytes read by the store"


@contextmanager
def held_for_import(settings: RunSettings) -> Iterator[Rules]:
    """Make the store, or empty it, or give it the preset's tags; and keep every run out of it.

    The index and the event files lie in the store, so whatever empties it empties them too.
    """
    folder = settings.folder
    manifest = None if settings.fresh else folder.manifest()
    pinned = manifest and manifest.pinned_rules()
    rules = with_preset(pinned) if pinned else load_rules(PRESET)
    if settings.rules_file is not None:
        rules = rules_from(read_table(settings.rules_file), str(settings.rules_file), rules)
    if rules != pinned:
        from beliefwax.flows import preflight  # loads Bytewax

        preflight.check_call(replace(settings, rules_file=None))
    with locks.acquire_leader(folder, _LOCK_TIMEOUT):
        if rules != pinned:
            locks.wait_for_workers(folder, _LOCK_TIMEOUT)
            preflight.open_store(settings, preflight.Checked(rules))
        yield rules


class UnreadFiles:
    """Whether the store has yet to read some of its event files. Knowing that saves a run."""

    def __init__(self, folder: StoreFolder, index: Index) -> None:
        self._folder, self._index = folder, index

    def __bool__(self) -> bool:
        return self._written() > sum(self._index.notes.get(READ_BY_STORE, int))

    def clear(self) -> None:
        """After a run that reached the files' end."""
        self._index.notes.put(READ_BY_STORE, "", self._written())
        self._index.commit()

    def _written(self) -> int:
        return sum(file.stat().st_size for file in self._folder.imported.glob("*.jsonl"))


@contextmanager
def following(importer: Importer, settings: RunSettings) -> Iterator[None]:
    """Keep importing beside a run. A failure stops the run, and is raised after it."""
    over, failures = threading.Event(), []

    def follow() -> None:
        try:
            importer.follow(over.is_set)
        except Exception as error:
            failures.append(error)
            while not over.wait(0.1):  # a run that is still starting removes the file
                stop_file(settings.folder).touch()

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
    for failure in failures:
        raise failure


def with_preset(pinned: Rules) -> Rules:
    """A store accepts new tags, though only for the dimensions that it has."""
    tags = {
        tag: {name: impact for name, impact in impacts.items() if name in pinned.places.dimensions}
        for tag, impacts in rules_table(load_rules(PRESET))["places"]["tags"].items()
        if tag not in pinned.places.tags
    }
    if tags and not any(tags.values()):
        log.warning(
            "This store has neither the dimension reliability nor efficiency, so tool calls are "
            "kept and counted, and move no belief. A new --store gets both."
        )
    changes = {tag: impacts for tag, impacts in tags.items() if impacts}
    return rules_from({"places": {"tags": changes}}, base=pinned) if changes else pinned
