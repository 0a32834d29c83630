"""Who may write to a store.

The leader (the supervisor, or process 0) holds `leader` for as long as it lives, and `running`
once the store is ready for workers. Each worker holds a lock of its own, so that no leader starts
while a worker of an earlier run is still alive. The kernel frees a dead process's locks.
"""

import fcntl
import time
from typing import BinaryIO

from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.schemas.errors import BeliefwaxError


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


def acquire_worker(folder: StoreFolder, index: int, timeout: float) -> BinaryIO:
    return acquire(folder, f"worker-{index:02}", timeout)


def wait_for_workers(folder: StoreFolder, timeout: float) -> None:
    for file in folder.locks.glob("worker-*.lock"):
        acquire(folder, file.stem, timeout).close()


def is_running(folder: StoreFolder) -> bool:
    """Whether a flow is running on the store now."""
    try:
        with (folder.locks / "running.lock").open("rb") as file:
            return not _try(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
