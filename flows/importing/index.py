"""What has been imported, and what is still to be handed over.

One SQLite transaction records an event's hash and puts the event in the outbox, so the two always
agree. A destination takes events from the outbox, and can tell which of them it has already.
"""

import fcntl
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from beliefwax.producer.importers.notes import Notes, digest
from beliefwax.producer.importers.privacy import Privacy
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import Event
from beliefwax.schemas.places import Episode
from beliefwax.schemas.queen import Answer, Merge, Veto

STREAMS = ("episodes", "answers", "merges", "vetoes")

_CHUNK_EVENTS = 4000
_TABLES = """
    PRAGMA auto_vacuum = FULL;
    PRAGMA cache_size = -65536;
    CREATE TABLE IF NOT EXISTS seen (hash INTEGER PRIMARY KEY, stage INTEGER, session TEXT);
    CREATE TABLE IF NOT EXISTS outbox (
        hash INTEGER UNIQUE, stream TEXT, time REAL, key TEXT, value BLOB
    );
    CREATE INDEX IF NOT EXISTS outbox_order ON outbox (stream, time);
"""
_SEEN_AMONG = "SELECT hash, stage, session FROM seen WHERE hash IN (SELECT value FROM json_each(?))"
_NOT_SEEN = (0, -1, None)
_NEXT_CHUNK = "FROM outbox WHERE stream = ? ORDER BY time, rowid LIMIT ?"

_encode = msgspec.json.Encoder().encode


class Record(NamedTuple):
    key: str
    value: bytes


class Index:
    def __init__(self, database: sqlite3.Connection, privacy: Privacy) -> None:
        database.executescript(_TABLES)
        self.notes = Notes(database, privacy)
        self._database = database

    def add(self, events: Sequence[Event]) -> int:
        """Put each in the outbox, unless it says no more than one before it. Returns how many."""
        identities = [_identify(event) for event in events]
        asked = [_encode([hash for hash, _, _ in identities]).decode()]
        known = {row[0]: row for row in self._database.execute(_SEEN_AMONG, asked)}
        seen, outbox = [], []
        for (hash, stage, is_final), given in zip(identities, events, strict=True):
            _, earlier_stage, session = known.get(hash, _NOT_SEEN)
            if stage <= earlier_stage:
                continue
            event = self.notes.privacy.clean(given)
            if session is not None:  # a fork may complete what its parent began
                event = _in_session(event, session)
            key, time = event.key(), event.time and event.time.timestamp()
            known[hash] = hash, stage, None if is_final else key
            seen.append(known[hash])
            # The hash lets one version replace another. Most events have one, and save that cost.
            is_only_version = is_final and earlier_stage < 0
            outbox.append(
                (None if is_only_version else hash, event.stream, time, key, _encode(event))
            )
        self._database.executemany("REPLACE INTO seen VALUES (?, ?, ?)", seen)
        self._database.executemany("REPLACE INTO outbox VALUES (?, ?, ?, ?, ?)", outbox)
        return len(outbox)

    def commit(self) -> None:
        self._database.commit()

    def waiting(self, stream: str) -> list[Record]:
        """The oldest events in the outbox. Until `add` or `handed_over`, always the same."""
        rows = self._database.execute(f"SELECT key, value {_NEXT_CHUNK}", (stream, _CHUNK_EVENTS))
        return [Record(*row) for row in rows]

    def handed_over(self, stream: str) -> None:
        done = f"DELETE FROM outbox WHERE rowid IN (SELECT rowid {_NEXT_CHUNK})"
        self._database.execute(done, (stream, _CHUNK_EVENTS))
        self.commit()

    def release_memory(self) -> None:
        self._database.execute("PRAGMA shrink_memory")

    def clear(self) -> None:
        for table in ("seen", "outbox", "notes"):
            self._database.execute(f"DELETE FROM {table}")


@contextmanager
def open_index(path: Path, privacy: Privacy) -> Iterator[Index]:
    """For one import at a time. What is not committed when the block ends is dropped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BeliefwaxError(
                f"{path.parent}: another import is writing here; wait for it, or stop it"
            ) from None
        # Under --follow one thread opens it and another goes on with it, never both at once.
        database = sqlite3.connect(path, check_same_thread=False)
        try:
            yield Index(database, privacy)
        except sqlite3.DatabaseError as error:
            raise BeliefwaxError(
                f"{path}: the index of imported events cannot be used ({error}); if the disk is "
                "full, free some space and import again; else restore the file from a backup"
            ) from error
        finally:
            database.close()


def _identify(event: Event) -> tuple[int, int, bool]:
    """A hash that is the same in any session, how complete it is, and whether that is all."""
    match event:
        case Episode():
            is_final = event.details["outcome"] != "unfinished"
            return digest(f"call {event.episode_id}"), int(is_final), is_final
        case Answer():
            # A transcript and OpenTelemetry each give part of a permission; the queen joins them.
            return digest(f"question {event.id} {event.one_sided}"), _stage(event), False
        case Veto(kind="regret"):
            return digest(f"{event.id} {event.session}"), 0, True
        case Veto():
            return digest(event.id), 0, True
        case Merge():
            return (
                digest(f"merge {event.session} {event.commit} {event.landed} {event.time}"),
                0,
                True,
            )
    raise TypeError(f"no importer makes a {type(event).__name__}")


def _stage(answer: Answer) -> int:
    steps = (answer.dismissed, answer.verdict, answer.answer, answer.verdict == "accepted" or None)
    return max((stage for stage, step in enumerate(steps, 1) if step is not None), default=0)


def _in_session(event: Event, session: str) -> Event:
    if isinstance(event, Episode):
        return replace(event, owner_agent_id=session, details=event.details | {"session": session})
    return replace(event, session=session)
