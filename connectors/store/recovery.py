"""Bytewax's recovery database, read and written from outside the flow.

Knowing the committed state before the flow starts lets the leader refuse a store while nothing
has changed, and publish exactly what is durable. There is one recovery partition, on the leader's
disk, so that other processes and hosts come and go with nothing to move.
"""

import os
import pickle
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from bytewax.recovery import init_db_dir

from beliefwax.connectors.kafka.positions import Positions
from beliefwax.connectors.store import names
from beliefwax.connectors.store.changelog import Pointer
from beliefwax.connectors.store.durable import replacing, sync
from beliefwax.connectors.store.folder import Manifest, StoreFolder
from beliefwax.connectors.store.sink import WriterState
from beliefwax.connectors.store.staging import Staged, count_rows
from beliefwax.connectors.store.transaction import Transaction
from beliefwax.schemas.catalog import MODEL_EVENTS, ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import Rules

_DATABASE = "part-0.sqlite3"
_OWNER = "store-id"
_ROOM_FOR_A_DATABASE = 256 * 1024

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
_FIRST_EPOCH_COMMITTED = """
    INSERT INTO exs (ex_num, worker_count, resume_epoch) VALUES (0, 1, 1);
    INSERT INTO fronts (ex_num, worker_index, worker_frontier) VALUES (0, 0, 2);
    INSERT INTO commits (part_index, commit_epoch) VALUES (0, 1);
"""
_SAVE_SNAPSHOT = (
    "INSERT INTO snaps (step_id, state_key, snap_epoch, ser_change) VALUES (?, ?, 1, ?)"
)


@dataclass
class Committed:
    """The state of every step at the last durable checkpoint."""

    sources: dict[str, Any] = field(default_factory=dict)
    writers: dict[str, WriterState] = field(default_factory=dict)
    shards: dict[tuple[str, int], Any] = field(default_factory=dict)
    """Snapshots, by model and shard."""

    def pointers(self) -> list[Pointer]:
        return [snapshot for snapshot in self.shards.values() if snapshot["version"] > 1]

    def files(self, stream: str) -> dict[str, Any]:
        return self.sources.get(f"files-{stream}") or {}

    def kafka(self) -> Positions:
        return Positions.of(map(self.sources.get, names.KAFKA_PARTITIONS))

    def staged(self) -> list[Staged]:
        return [staged for writer in self.writers.values() for staged in writer["staged"]]

    def rows(self, ledger: str) -> int:
        return sum(writer["rows"].get(ledger, 0) for writer in self.writers.values())


def read_committed(state: Path) -> Committed:
    """Never call this in a process whose flow runs: two copies of SQLite there break its locks."""
    if not (state / _DATABASE).exists():
        return Committed()
    with _reading(state) as database:
        (epoch,) = database.execute(_RESUME_EPOCH).fetchone()

        def snapshots(step: str) -> dict[str, Any]:
            rows = database.execute(_SNAPSHOTS, (_step_id(step), epoch))
            return {key: pickle.loads(change) for key, change, _ in rows}

        shards = {
            (model, int(shard)): snapshot
            for model in MODEL_EVENTS
            for shard, snapshot in snapshots(model).items()
        }
        return Committed(snapshots(names.SOURCE_STEP), snapshots(names.SINK_STEP), shards)


def check_integrity(state: Path) -> None:
    if (state / _DATABASE).exists():
        with _reading(state) as database:
            if (verdict := database.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)


@contextmanager
def _reading(state: Path) -> Iterator[sqlite3.Connection]:
    # Either way nothing is written, so this works on a full disk and changes no refused store.
    access = "mode=ro" if (state / f"{_DATABASE}-wal").exists() else "immutable=1"
    try:
        uri = f"{(state / _DATABASE).absolute().as_uri()}?{access}"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            database.execute("BEGIN")  # one view, though a run may be writing
            yield database
    except (sqlite3.DatabaseError, pickle.UnpicklingError) as error:
        raise BeliefwaxError(
            f"{state}: the recovery state cannot be read ({error}); if the disk is full, free "
            "some space; else restore the store from a backup"
        ) from error


def _step_id(step: str) -> str:
    return f"{names.FLOW}.{step}"


def check_owner(state: Path, folder: StoreFolder, manifest: Manifest | None) -> None:
    if (state / _DATABASE).exists() and (state / _OWNER).read_text() != (manifest and manifest.id):
        raise BeliefwaxError(
            f"{state}: this recovery state belongs to another store than {folder.path}; "
            "give the right --state-dir, or an empty one"
        )


def check_ledgers(state: Path, folder: StoreFolder, rules: Rules, committed: Committed) -> None:
    """`check_rows` for every ledger of a store that no run is writing."""
    for ledger in ledgers(rules):
        check_rows(state, folder, ledger, count_rows(folder, ledger, committed.staged()), committed)


def check_rows(
    state: Path, folder: StoreFolder, ledger: str, held: int, committed: Committed
) -> None:
    """Refuse a ledger that does not hold the rows which the state has committed."""
    if held and not committed.writers:
        raise BeliefwaxError(
            f"{state}: the recovery state is missing, but the ledgers hold rows that a run would "
            "repeat; give its --state-dir, or restore it"
        )
    if held != (recorded := committed.rows(ledger)):
        cause = "files were deleted" if held < recorded else "files were added, or it is old"
        raise BeliefwaxError(
            f"{folder.tables / ledger}: the ledger holds {held:,} rows, but the state records "
            f"{recorded:,} ({cause}); restore both from one backup"
        )


def replace_state(
    changes: Transaction, state: Path, store_id: str, committed: Committed
) -> list[Path]:
    """A new database that holds `committed` and no other byte. Gives the files that it writes.

    The caller has put every staged file in its place.
    """
    writers = {name: each | {"staged": []} for name, each in committed.writers.items()}
    snapshots = [
        *((names.SOURCE_STEP, *item) for item in committed.sources.items()),
        *((names.SINK_STEP, *item) for item in writers.items()),
        *((model, str(shard), saved) for (model, shard), saved in committed.shards.items()),
    ]
    with TemporaryDirectory() as temporary:
        _new_database(Path(temporary))
        with closing(sqlite3.connect(Path(temporary, _DATABASE))) as database, database:
            database.executescript(_FIRST_EPOCH_COMMITTED)
            rows = ((_step_id(step), key, pickle.dumps(saved)) for step, key, saved in snapshots)
            database.executemany(_SAVE_SNAPSHOT, rows)
        shutil.copyfile(Path(temporary, _DATABASE), changes.replace(state / _DATABASE))
    changes.replace(state / _OWNER).write_text(store_id)
    for suffix in ("-wal", "-shm"):
        changes.delete(state / f"{_DATABASE}{suffix}")
    return [state / _DATABASE, state / _OWNER]


def is_disk_full(state: Path) -> bool:
    """Whether there is too little room for another checkpoint."""
    return shutil.disk_usage(state).free < (state / _DATABASE).stat().st_size + 2**20


def create_state(state: Path, store_id: str) -> None:
    """Do nothing if there is state. The database appears whole, or not at all."""
    if (state / _DATABASE).exists():
        return
    delete_state(state)
    with replacing(state / _OWNER) as scratch:
        scratch.write_text(store_id)
    temporary = state / "new"
    shutil.rmtree(temporary, ignore_errors=True)
    temporary.mkdir()
    _new_database(temporary)
    (temporary / _DATABASE).replace(state / _DATABASE)
    temporary.rmdir()
    sync(state)


def _new_database(folder: Path) -> None:
    """Bytewax panics on a full disk, so meet that first, as an `OSError`."""
    with TemporaryFile(dir=folder) as trial:
        trial.write(os.urandom(_ROOM_FOR_A_DATABASE))  # which no file system can compress
        trial.flush()
        os.fsync(trial.fileno())
    init_db_dir(folder, 1)


def delete_state(state: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        (state / f"{_DATABASE}{suffix}").unlink(missing_ok=True)
