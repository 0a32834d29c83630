"""Bytewax's recovery database, read between runs.

Knowing the committed state before the flow starts lets the leader refuse a store while nothing
has changed, and publish exactly what is durable. There is one recovery partition, on the leader's
disk, so that other processes and hosts come and go with nothing to move.
"""

import pickle
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bytewax.recovery import init_db_dir

from beliefwax.connectors.files.reader import FilePositions
from beliefwax.connectors.kafka.positions import Positions
from beliefwax.connectors.store.changelog import Pointer
from beliefwax.connectors.store.durable import replacing, sync
from beliefwax.connectors.store.sink import WriterState
from beliefwax.connectors.store.staging import Staged
from beliefwax.flows import names
from beliefwax.schemas.catalog import MODEL_EVENTS
from beliefwax.schemas.errors import BeliefwaxError

_DATABASE = "part-0.sqlite3"
_OWNER = "store-id"

# The latest execution resumes from its slowest worker, or from its own start if one never wrote.
_RESUME_EPOCH = """
    SELECT CASE WHEN COUNT(worker_frontier) < worker_count THEN resume_epoch
                ELSE MAX(resume_epoch, MIN(worker_frontier)) END
    FROM exs LEFT JOIN fronts USING (ex_num)
    WHERE ex_num = (SELECT MAX(ex_num) FROM exs)
"""
_SNAPSHOTS = """
    SELECT state_key, ser_change, MAX(snap_epoch) FROM snaps
    WHERE step_id = ? AND snap_epoch < ? GROUP BY state_key
"""


@dataclass
class Committed:
    """The state of every step at the last durable checkpoint."""

    sources: dict[str, Any] = field(default_factory=dict)
    writers: dict[str, WriterState] = field(default_factory=dict)
    shards: dict[tuple[str, int], Any] = field(default_factory=dict)
    """Snapshots, by model and shard."""

    def pointers(self) -> list[Pointer]:
        return [snapshot for snapshot in self.shards.values() if snapshot["version"] > 1]

    def files(self, stream: str) -> FilePositions:
        return self.sources.get(f"files-{stream}") or {}

    def kafka(self) -> Positions:
        return Positions.of(map(self.sources.get, names.KAFKA_PARTITIONS))

    def staged(self) -> list[Staged]:
        return [staged for writer in self.writers.values() for staged in writer["staged"]]

    def rows(self, ledger: str) -> int:
        return sum(writer["rows"].get(ledger, 0) for writer in self.writers.values())


def read_committed(state: Path) -> Committed:
    """Never call this while a flow runs: two copies of SQLite in a process break its locks."""
    if not (state / _DATABASE).exists():
        return Committed()
    # Either way nothing is written, so this works on a full disk and changes no refused store.
    access = "mode=ro" if (state / f"{_DATABASE}-wal").exists() else "immutable=1"
    try:
        uri = f"{(state / _DATABASE).absolute().as_uri()}?{access}"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            (epoch,) = database.execute(_RESUME_EPOCH).fetchone()

            def snapshots(step: str) -> dict[str, Any]:
                rows = database.execute(_SNAPSHOTS, (f"{names.FLOW}.{step}", epoch))
                return {key: pickle.loads(change) for key, change, _ in rows}

            shards = {
                (model, int(shard)): snapshot
                for model in MODEL_EVENTS
                for shard, snapshot in snapshots(model).items()
            }
            return Committed(snapshots(names.SOURCE_STEP), snapshots(names.SINK_STEP), shards)
    except sqlite3.DatabaseError as error:
        raise BeliefwaxError(
            f"{state}: the recovery state cannot be read ({error}); if the disk is full, free "
            "some space; else restore the store from a backup, or start over with --fresh"
        ) from error


def is_disk_full(state: Path) -> bool:
    """Whether there is too little room for another checkpoint."""
    return shutil.disk_usage(state).free < (state / _DATABASE).stat().st_size + 2**20


def owner_of(state: Path) -> str | None:
    """The id of the store that this state belongs to."""
    return (state / _OWNER).read_text() if (state / _DATABASE).exists() else None


def create_state(state: Path, store_id: str) -> None:
    """Do nothing if there is state. The database appears whole, or not at all."""
    if (state / _DATABASE).exists():
        return
    delete_state(state)
    with replacing(state / _OWNER) as scratch:
        scratch.write_text(store_id)
    workshop = state / "new"
    shutil.rmtree(workshop, ignore_errors=True)
    workshop.mkdir()
    init_db_dir(workshop, 1)
    (workshop / _DATABASE).replace(state / _DATABASE)
    workshop.rmdir()
    sync(state)


def delete_state(state: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        (state / f"{_DATABASE}{suffix}").unlink(missing_ok=True)
