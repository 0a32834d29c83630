"""Erases subjects from what `import` keeps in a store. The hashes of their calls stay."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from beliefwax.connectors.files.positions import FilePositions, stat_of
from beliefwax.connectors.store import locks, recovery
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.connectors.store.recovery import Committed
from beliefwax.connectors.store.transaction import Transaction, transaction
from beliefwax.flows.importing.index import STREAMS
from beliefwax.flows.importing.store import READ_BY_STORE
from beliefwax.flows.upkeep.files import database_copy
from beliefwax.producer.importers.halves import Ending
from beliefwax.producer.importers.notes import digest
from beliefwax.schemas.forgetting.eraser import Eraser

# No later version of an event passes the stage that its hash is given here.
_ERASE = """
    UPDATE seen SET stage = 1000, session = NULL WHERE is_subject(session);
    UPDATE outbox SET value = erased_event(value), key = without_names(key);
    DELETE FROM outbox WHERE value IS NULL;
    UPDATE notes SET value = erased_note(value);
    DELETE FROM notes WHERE value IS NULL;
    VACUUM;
"""


def forget_again(folder: StoreFolder) -> None:
    """After an import, which has read the logs of forgotten subjects with all the others."""
    manifest = folder.existing_manifest()
    if (eraser := manifest.eraser()) is not None:
        with locks.exclusive(folder), transaction(folder) as changes:
            committed = recovery.read_committed(folder.state)
            if not (unread_imports(folder, committed) or any(folder.staging.glob("*"))):
                forget_imports(folder, eraser, committed, changes)
                recovery.replace_state(changes, folder.state, manifest.id, committed)


def unread_imports(folder: StoreFolder, committed: Committed) -> list[Path]:
    positions = [FilePositions(committed.files(stream)) for stream in STREAMS]
    return [
        path
        for path in folder.imported.resolve().glob("*.jsonl")
        if not any(each.is_finished(path, stat_of(path)) for each in positions)
    ]


def forget_imports(
    folder: StoreFolder, eraser: Eraser, committed: Committed, changes: Transaction
) -> None:
    """The store has read the event files, so they go whole, and their positions too."""
    _drop_positions(committed, folder.imported.resolve())
    for path in folder.imported.glob("*.jsonl"):
        changes.delete(path)
    for path in folder.imported.rglob("*.sqlite3"):
        with database_copy(path, changes.replace(path)) as index:
            _erase_index(index, eraser)


def _drop_positions(committed: Committed, imported: Path) -> None:
    def is_gone(path: str) -> bool:
        return Path(path).parent == imported

    for files in map(committed.files, STREAMS):
        if "contents" in files:
            contents, paths = files["contents"].items(), files["paths"].items()
            files["contents"] = {key: each for key, each in contents if not is_gone(each["path"])}
            files["paths"] = {path: seen for path, seen in paths if not is_gone(path)}


def _erase_index(database: sqlite3.Connection, eraser: Eraser) -> None:
    def is_subject(name: str | None) -> bool:
        return eraser.is_subject(name, "agent", "session", "engineer")

    def erased(codec: Any, encoded: bytes) -> Any:
        value = codec.decode(encoded)
        is_own = any(map(is_subject, texts_in(value)))
        return None if is_own else codec.encode(eraser.mentions.value(value))

    def erased_note(note: bytes) -> Any:
        with suppress(msgspec.ValidationError):  # a result that waits for its call has no owner
            ending = msgspec.msgpack.decode(note, type=Ending)
            return msgspec.msgpack.encode(ending._replace(output=""))
        return erased(msgspec.msgpack, note)

    database.create_function("is_subject", 1, is_subject)
    database.create_function("without_names", 1, eraser.mentions.value)
    database.create_function("erased_event", 1, lambda event: erased(msgspec.json, event))
    database.create_function("erased_note", 1, erased_note)
    database.execute("DELETE FROM notes WHERE topic = ?", [digest(READ_BY_STORE)])
    database.executescript(_ERASE)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from texts_in(item)
