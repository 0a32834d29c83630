"""Deleting what a store has pruned, once no reader needs it.

Each pruning makes a new generation of the store. A reader holds its generation's lock, and two
locks serve in turn, since no generation begins until the files of the last but one are gone.
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from beliefwax.connectors.store.folder import Manifest, StoreFolder
from beliefwax.schemas.errors import BeliefwaxError


@contextmanager
def viewing(folder: StoreFolder, manifest: Manifest) -> Iterator[Manifest]:
    """Keeps the files of one generation in place. Gives its manifest, which may be a later one.

    A reader makes no file, so before a store's first pruning it has no lock, and checks afterwards.
    """
    while True:
        lock = None
        with ExitStack() as held:
            with suppress(OSError):
                lock = held.enter_context(_lock(folder, manifest.pruned.generation).open("rb"))
                fcntl.flock(lock, fcntl.LOCK_SH)
            if (latest := folder.existing_manifest()).pruned == manifest.pruned:
                yield manifest
                break
        manifest = latest
    if lock is None and folder.existing_manifest().pruned != manifest.pruned:
        raise BeliefwaxError(f"{folder.path} was pruned while it was being read; ask again")


@contextmanager
def unviewed(folder: StoreFolder, generation: int, timeout: float) -> Iterator[bool]:
    """Whether a generation's readers ended in time. If so, new ones wait until this is closed."""
    deadline = time.monotonic() + timeout
    _lock(folder, generation + 1).touch()
    with _lock(folder, generation).open("ab") as lock:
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


def _lock(folder: StoreFolder, generation: int) -> Path:
    return folder.locks / f"view-{generation % 2}.lock"


def _try(lock: BinaryIO) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
