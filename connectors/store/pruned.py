"""Deleting what a store has pruned, once no reader needs it.

Each pruning makes a new generation of the store. A reader holds its generation's lock, and two
locks serve in turn, since no generation begins until the files of the last but one are gone.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from beliefwax.connectors.store.folder import Manifest, StoreFolder


@contextmanager
def viewing(folder: StoreFolder, manifest: Manifest) -> Iterator[Manifest]:
    """Keeps the files of one generation in place. Gives its manifest, which may be a later one."""
    while True:
        with ExitStack() as held:
            with suppress(OSError):  # a copy may have no locks/, and then nothing prunes it
                lock = held.enter_context(_lock(folder, manifest.pruned.generation, os.O_RDONLY))
                fcntl.flock(lock, fcntl.LOCK_SH)
            if (latest := folder.existing_manifest()).pruned == manifest.pruned:
                yield manifest
                return
        manifest = latest


@contextmanager
def unviewed(folder: StoreFolder, generation: int, timeout: float) -> Iterator[bool]:
    """Whether a generation's readers ended in time. If so, new ones wait until this is closed."""
    deadline = time.monotonic() + timeout
    with _lock(folder, generation, os.O_RDWR) as lock:
        while not (is_free := _try(lock)) and time.monotonic() < deadline:
            time.sleep(0.02)
        yield is_free


def drop_expired(folder: StoreFolder) -> None:
    """Delete the files that are no part of this generation. Call it under `locks.rewriting`."""
    pruned = folder.existing_manifest().pruned
    for ledger in pruned.ends:
        for path in folder.ledger_files(ledger):
            if pruned.covers(ledger, path.name):
                path.unlink()
    for path in folder.pruned.glob("*"):
        if path.name not in pruned.summaries.values():
            path.unlink()


@contextmanager
def _lock(folder: StoreFolder, generation: int, access: int) -> Iterator[int]:
    descriptor = os.open(folder.locks / f"view-{generation % 2}.lock", access | os.O_CREAT, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _try(lock: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
