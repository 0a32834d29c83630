"""Where records go, and how an agent's next exchange sees its last."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

import msgspec
import polars as pl

from beliefwax.analytics.query import Query
from beliefwax.analytics.results.memory import memories
from beliefwax.analytics.store import Store, open_ledgers
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.embedded.models import Outcome, copy_store, results_of
from beliefwax.flows.distilling.journal import Journal
from beliefwax.flows.settings import RunSettings

_COPY_EVERY = 2.0
_BUSY_FRACTION = 0.1


class Destination(Protocol):
    def memories(self, agent: str) -> pl.DataFrame:
        """With every record that it has taken."""

    def take(self, agent: str, record: bytes) -> Outcome:
        """Durably. The outcome is the flow's, or `sent` where a flow has yet to read it."""


class Served:
    """A server's store. `post` returns once the record's effect is visible."""

    def __init__(self, store: Store, post: Callable[[bytes], Outcome]) -> None:
        self._store, self._post = store, post

    def memories(self, agent: str) -> pl.DataFrame:
        return _memories(self._store, agent)

    def take(self, agent: str, record: bytes) -> Outcome:
        return self._post(record)


class Queued:
    """A log or a topic that a flow reads later. So the memories come from a copy of the store's,
    with the records on their way applied to it. The copy is made anew now and then, for the sake
    of what others send.
    """

    def __init__(self, settings: RunSettings, send: Callable[[str, bytes], object]) -> None:
        self._settings, self._send = settings, send
        self._lock = threading.Lock()
        self._copy()

    def memories(self, agent: str) -> pl.DataFrame:
        with self._lock:
            if time.monotonic() > self._copy_at:
                self._copy()
            return _memories(results_of(self._models), agent)

    def take(self, agent: str, record: bytes) -> Outcome:
        with self._lock:
            (outcome,) = self._models.apply("deltas", msgspec.json.decode(record))
            if outcome.outcome in ("refused", "ignored"):
                return outcome
            self._send(agent, record)
        return Outcome("sent")

    def close(self) -> None:
        """A reply that comes after Ctrl-C waits in the journal: the log is no longer ours."""
        self._lock.acquire()

    def _copy(self) -> None:
        began, folder = time.monotonic(), self._settings.folder
        drop_stored(folder, journal := Journal(folder))
        models = copy_store(folder, self._settings.state, only=("memory", "memory_changes"))
        ahead = journal.entries("answered", "sent")
        outcomes = models.apply("deltas", [msgspec.json.decode(entry.record) for entry in ahead])
        # The ledger does not show a record that was pruned, or that is about a forgotten subject.
        journal.done(
            entry.hash
            for entry, (outcome, _) in zip(ahead, outcomes, strict=True)
            if outcome in ("duplicate", "ignored")
        )
        self._models = models
        took = time.monotonic() - began
        self._copy_at = began + max(_COPY_EVERY, took / _BUSY_FRACTION)


def drop_stored(folder: StoreFolder, journal: Journal, agent: str | None = None) -> None:
    """Whatever the store has a record of is done, however it came there."""
    if identities := journal.identities(agent):
        schema = {"hash": pl.Binary, "agent": pl.String, "id": pl.String}
        asked = pl.LazyFrame(identities, schema, orient="row")
        with open_ledgers(Store(folder.path)) as ledgers:
            records = ledgers.scan("memory_changes").filter(kind="session")
            stored = records.join(asked, on=("agent", "id")).select("hash")
            journal.done(stored.collect(engine="streaming")["hash"])


def _memories(store: Store, agent: str) -> pl.DataFrame:
    """`Store.query` would warn of an agent that has none yet."""
    with open_ledgers(store) as ledgers:
        return memories(ledgers, Query(where={"agent": (agent,)})).collect()
