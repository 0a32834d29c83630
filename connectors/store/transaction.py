"""Many files of a store, replaced and deleted as one step.

New files are written beside their targets, under hidden names. Saving the list of them is the
commit. Before it a crash has changed nothing; after it, whoever next takes the store finishes.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from beliefwax.connectors.store.durable import replacing, sync
from beliefwax.connectors.store.folder import StoreFolder

_PENDING = ".pending"


class Transaction:
    def __init__(self) -> None:
        self.replaced: list[Path] = []
        self.deleted: list[Path] = []

    def replace(self, target: Path) -> Path:
        """Gives the path to write the new content to."""
        target.parent.mkdir(parents=True, exist_ok=True)
        self.replaced.append(target)
        _scratch(target).unlink(missing_ok=True)
        return _scratch(target)

    def keep(self, target: Path) -> None:
        """Take back a `replace`."""
        self.replaced.remove(target)
        _scratch(target).unlink()

    def delete(self, target: Path) -> None:
        self.deleted.append(target)


@contextmanager
def transaction(folder: StoreFolder) -> Iterator[Transaction]:
    """Commits when the block ends without an error. The caller has the store to itself."""
    changes = Transaction()
    try:
        yield changes
        scratches = list(map(_scratch, changes.replaced))
        for path in (*scratches, *{scratch.parent for scratch in scratches}):
            sync(path)
        listed = [
            [_spelt(folder, p) for p in paths] for paths in (changes.replaced, changes.deleted)
        ]
        with replacing(folder.transaction_file) as scratch:
            scratch.write_bytes(msgspec.msgpack.encode(listed))
    except BaseException:
        if not folder.transaction_file.exists():
            for target in changes.replaced:
                _scratch(target).unlink(missing_ok=True)
        raise
    finish(folder)


def finish(folder: StoreFolder) -> None:
    """Complete a transaction that was committed, or drop what one that was not has written."""
    if folder.transaction_file.exists():
        listed = msgspec.msgpack.decode(folder.transaction_file.read_bytes())
        replaced, deleted = ([folder.path / os.fsdecode(p) for p in paths] for paths in listed)
        for target in deleted:
            target.unlink(missing_ok=True)
        for target in replaced:
            _put_in_place(target)
        for parent in filter(Path.exists, {target.parent for target in replaced + deleted}):
            sync(parent)
        folder.transaction_file.unlink()
        sync(folder.path)
    for leftover in folder.path.rglob(f".*{_PENDING}"):
        leftover.unlink()


def _put_in_place(target: Path) -> None:
    with suppress(FileNotFoundError):  # that was done before a crash
        _scratch(target).replace(target)


def _scratch(target: Path) -> Path:
    return target.with_name(f".{target.name}{_PENDING}")


def _spelt(folder: StoreFolder, path: Path) -> bytes:
    """Within the store where it can be, so that a store which is moved can still be finished."""
    is_inside = path.is_relative_to(folder.path)
    return os.fsencode(path.relative_to(folder.path) if is_inside else path.absolute())
