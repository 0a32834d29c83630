"""Erases subjects from what `import` keeps in a store. The hashes of their calls stay."""

import sqlite3
from contextlib import closing
from typing import Any

import msgspec

from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.connectors.store.transaction import Transaction
from beliefwax.flows.importing.store import _READ_BY_STORE as READ_BY_STORE
from beliefwax.producer.importers.notes import digest
from beliefwax.schemas.forgetting.eraser import Eraser

_ERASE = """
    DELETE FROM outbox WHERE mentions(value);
    UPDATE seen SET session = without_names(session) WHERE session IS NOT NULL;
    UPDATE notes SET value = note_without_names(value);
    VACUUM;
"""


def forget_imports(folder: StoreFolder, eraser: Eraser, changes: Transaction) -> None:
    """The store has read the event files, so they go whole."""

    def note_without_names(note: bytes) -> Any:
        return msgspec.msgpack.encode(eraser.mentions.value(msgspec.msgpack.decode(note)))

    for path in folder.imported.rglob("*"):
        if path.suffix == ".sqlite3":
            with (
                closing(sqlite3.connect(path)) as old,
                closing(sqlite3.connect(changes.replace(path))) as new,
            ):
                old.backup(new)
                new.create_function("mentions", 1, eraser.mentions.is_in)
                new.create_function("without_names", 1, eraser.mentions.value)
                new.create_function("note_without_names", 1, note_without_names)
                new.execute("DELETE FROM notes WHERE topic = ?", [digest(READ_BY_STORE)])
                new.executescript(_ERASE)
        elif path.suffix == ".jsonl":
            changes.delete(path)
