"""Every exchange that a store has been given, and how far each has come.

    waiting ─▶ answered ─▶ sent ─▶ done
       └──────────┴─▶ failed

Each step is one SQLite transaction, so after a crash the work goes on from the last. Of an exchange
that is done, only a hash is left.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
from xxhash import xxh3_128_digest

from beliefwax.connectors.store import locks
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.producer.updater.exchange import Exchange
from beliefwax.schemas.errors import BeliefwaxError

LOCK = "distill"

_TABLES = """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS done (hash BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS open (
        seq INTEGER PRIMARY KEY, hash BLOB UNIQUE, state TEXT, agent TEXT, id TEXT,
        exchange BLOB, record BLOB
    );
    CREATE INDEX IF NOT EXISTS due ON open (seq, agent) WHERE state IN ('waiting', 'answered');
    CREATE INDEX IF NOT EXISTS by_agent ON open (agent, state);
    CREATE TABLE IF NOT EXISTS offsets (
        topic TEXT, partition INTEGER, next INTEGER, PRIMARY KEY (topic, partition)
    );
    PRAGMA user_version = 1;
"""
_ENTRIES = "SELECT hash, agent, id, exchange, record FROM open"
_DUE = "state IN ('waiting', 'answered')"
_OF_AGENT = "agent = coalesce(?, agent)"

Offsets = Mapping[tuple[str, int], int]
"""The next to read, by a topic's id and partition."""


class Entry(NamedTuple):
    hash: bytes
    agent: str
    id: str
    exchange: bytes
    """Empty once its record is sent."""
    record: bytes
    """Empty until the model has answered."""


def journal_folder(folder: StoreFolder) -> Path:
    return folder.path / "distilled"


def lock_journal(folder: StoreFolder) -> BinaryIO:
    """For a `distill`, and for whatever replaces its journal. A server holds the whole store."""
    try:
        return locks.acquire(folder, LOCK, timeout=0.5)
    except BeliefwaxError:
        raise BeliefwaxError(
            f"{folder.path}: `beliefwax distill` is at work on this store; wait for it, or stop it"
        ) from None


class Journal:
    """Any thread or process may use it."""

    def __init__(self, folder: StoreFolder) -> None:
        self.path = journal_folder(folder) / "journal.sqlite3"

    def add(
        self, exchanges: Iterable[Exchange], offsets: Offsets | None = None, *, again: bool = False
    ) -> int:
        """Gives how many are new. One that failed is new `again`, or if it has its `failure`."""
        added = 0
        with self._transaction() as database:
            for exchange in exchanges:
                hash = xxh3_128_digest(msgspec.json.encode((exchange.agent, exchange.id)))
                if again or exchange.failure is not None:
                    database.execute("DELETE FROM open WHERE hash = ? AND state = 'failed'", [hash])
                added += database.execute(
                    "INSERT OR IGNORE INTO open SELECT NULL, ?, 'waiting', ?, ?, ?, x'' "
                    "WHERE NOT EXISTS (SELECT * FROM done WHERE hash = ?)",
                    (hash, exchange.agent, exchange.id, msgspec.json.encode(exchange), hash),
                ).rowcount
            moved = [(*where, offset) for where, offset in (offsets or {}).items()]
            database.executemany("REPLACE INTO offsets VALUES (?, ?, ?)", moved)
        return added

    def retry_failed(self) -> None:
        self._run("UPDATE open SET state = 'waiting' WHERE state = 'failed'")

    def next_agent(self, busy: Collection[str]) -> str | None:
        """Whose exchange has been due the longest."""
        others = "agent NOT IN (SELECT value FROM json_each(?))"
        query = f"SELECT agent FROM open WHERE {_DUE} AND {others} ORDER BY seq LIMIT 1"
        rows = self._run(query, msgspec.json.encode(list(busy)).decode())
        return rows[0][0] if rows else None

    def next_of(self, agent: str) -> Entry | None:
        """A record that is not yet sent comes first, as the next exchange must see it."""
        for state in ("answered", "waiting"):
            due = f"{_ENTRIES} WHERE agent = ? AND state = ? ORDER BY seq LIMIT 1"
            if rows := self._run(due, agent, state):
                return Entry(*rows[0])
        return None

    def answered(self, entry: Entry, record: bytes) -> None:
        self._move(entry, "answered", entry.exchange, record)

    def sent(self, entry: Entry, record: bytes) -> None:
        self._move(entry, "sent", b"", record)

    def failed(self, entry: Entry, exchange: bytes) -> None:
        self._move(entry, "failed", exchange, b"")

    def done(self, hashes: Iterable[bytes]) -> None:
        with self._transaction() as database:
            for hash in hashes:
                database.execute("REPLACE INTO done VALUES (?)", [hash])
                database.execute("DELETE FROM open WHERE hash = ?", [hash])

    def entries(self, *states: str, agent: str | None = None) -> list[Entry]:
        wanted = f"{_OF_AGENT} AND state IN ({', '.join('?' * len(states))})"
        rows = self._run(f"{_ENTRIES} WHERE {wanted} ORDER BY seq", agent, *states)
        return [Entry(*row) for row in rows]

    def identities(self, agent: str | None = None) -> list[tuple[bytes, str, str]]:
        """The hash, agent and id of each exchange that is not done."""
        return self._run(f"SELECT hash, agent, id FROM open WHERE {_OF_AGENT}", agent)

    def count(self, *states: str) -> int:
        counts = dict(self._run("SELECT state, count(*) FROM open GROUP BY state"))
        return sum(counts.get(state, 0) for state in states)

    def offsets(self) -> Offsets:
        return {(topic, at): next for topic, at, next in self._run("SELECT * FROM offsets")}

    def _move(self, entry: Entry, state: str, exchange: bytes, record: bytes) -> None:
        """To the end, so that records stand in the order in which they were made."""
        self._run(
            "UPDATE open SET seq = (SELECT max(seq) + 1 FROM open), "
            "state = ?, exchange = ?, record = ? WHERE hash = ?",
            *(state, exchange, record, entry.hash),
        )

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._transaction() as database:
            return database.execute(statement, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database:
                database.execute("PRAGMA secure_delete = ON")
                if database.execute("PRAGMA user_version").fetchone() == (0,):
                    database.executescript(_TABLES)
                with database:
                    yield database
        except sqlite3.DatabaseError as error:
            raise BeliefwaxError(
                f"{self.path}: the journal of exchanges cannot be used ({error}); if the disk is "
                "full, free some space and distill again; else restore the file from a backup"
            ) from error
