"""Who may write to a store.

The leader (the supervisor, or process 0) holds `leader` for as long as it lives, and `running`
once the store is ready for workers. Each worker holds a lock of its own, so that no leader starts
while a worker of an earlier run is still alive. So does a server, while it may append posts.
The kernel frees a dead process's locks.
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.schemas.errors import BeliefwaxError

SERVER = "server"
YIELDING, WANTED = "yielding", "wanted"
"""A server that `mcp` started holds the first, and stops when another writer holds the second."""

_UPKEEP = "upkeep.lock"
_DYING = 0.5  # seconds that the processes of a killed run may take to end
_YIELDING = 60.0  # seconds that a server may take to checkpoint and stop
_PRUNING = 30.0  # seconds that a run with --keep may take to delete files


def acquire(folder: StoreFolder, name: str, timeout: float) -> BinaryIO:
    """Take a lock, which lasts until the returned file is closed."""
    folder.locks.mkdir(parents=True, exist_ok=True)
    file = (folder.locks / f"{name}.lock").open("ab")
    deadline = time.monotonic() + timeout
    while not _try(file, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            file.close()
            raise BeliefwaxError(
                f"{folder.path}: another run is writing to this store (it holds the {name} lock); "
                "stop that run, or use another --store"
            )
        time.sleep(0.02)
    return file


def acquire_leader(folder: StoreFolder, timeout: float) -> BinaryIO:
    ask_to_yield(folder)
    return acquire(folder, "leader", timeout)


def ask_to_yield(folder: StoreFolder) -> None:
    """A server that no person started must not stand in the way of one's command."""
    if is_held(folder, YIELDING):
        with acquire(folder, WANTED, _YIELDING):
            acquire(folder, YIELDING, _YIELDING).close()


def acquire_worker(folder: StoreFolder, index: int, timeout: float) -> BinaryIO:
    return acquire(folder, f"worker-{index:02}", timeout)


def wait_for_workers(folder: StoreFolder, timeout: float) -> None:
    for file in folder.locks.glob("worker-*.lock"):
        acquire(folder, file.stem, timeout).close()


def wait_for_writers(folder: StoreFolder, timeout: float) -> None:
    """For a new leader: the workers and the server of an earlier one may outlive it briefly."""
    wait_for_workers(folder, timeout)
    if is_held(folder, SERVER):
        acquire(folder, SERVER, timeout).close()


@contextmanager
def exclusive(folder: StoreFolder) -> Iterator[None]:
    """Have the store to oneself, or say at once that it is in use."""
    with acquire_leader(folder, _DYING):
        wait_for_writers(folder, _DYING)
        with rewriting(folder):
            yield


@contextmanager
def rewriting(folder: StoreFolder) -> Iterator[None]:
    """For the leader, while it deletes or changes what a checkpoint has."""
    with (folder.locks / _UPKEEP).open("ab") as file:
        if not _try(file, fcntl.LOCK_EX):
            raise BeliefwaxError(
                f"{folder.path}: a backup, replay or check is reading this store; wait for it"
            )
        yield


@contextmanager
def reading(folder: StoreFolder) -> Iterator[None]:
    """Keep `rewriting` out, but not a run."""
    with ExitStack() as held:
        with suppress(OSError):  # nor can anyone else change a store on a read-only disk
            folder.locks.mkdir(exist_ok=True)
            file = held.enter_context((folder.locks / _UPKEEP).open("a+b"))
            deadline = time.monotonic() + _PRUNING
            while not _try(file, fcntl.LOCK_SH):
                if time.monotonic() >= (deadline if is_running(folder) else 0):
                    raise BeliefwaxError(
                        f"{folder.path}: this store is being rewritten; wait for that"
                    )
                time.sleep(0.02)
        yield


def is_running(folder: StoreFolder) -> bool:
    """Whether a flow is running on the store now."""
    return is_held(folder, "running")


def is_held(folder: StoreFolder, name: str) -> bool:
    try:
        with (folder.locks / f"{name}.lock").open("rb") as file:
            return not _try(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
