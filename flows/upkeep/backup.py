"""A copy of a store at one checkpoint, which a run can continue."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from beliefwax.connectors.store import locks, recovery
from beliefwax.connectors.store.checkpoint import Checkpoint, LedgerFile, last_checkpoint
from beliefwax.connectors.store.durable import replacing, sync
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.connectors.store.staging import parquet_writer
from beliefwax.connectors.store.transaction import Transaction, finish, transaction
from beliefwax.flows.distilling.journal import journal_folder
from beliefwax.flows.upkeep.files import database_copy, files_in
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.ledgers import Ledger

_MARK = "backup.json"
"""Names the store that was copied, and its count of runs, which a run on the copy would raise."""
_NOT_PLAIN_COPIES = {
    "store.json",
    _MARK,
    "tables",
    "checkpoints",
    "state",
    "staging",
    "locks",
    "distilled",
}
_DERIVED = {"cache", "results", "report.html"}
_SQLITE = ".sqlite3"


@dataclass
class Copied:
    files: int = 0
    bytes: int = 0
    unchanged: int = 0


def backup(folder: StoreFolder, state: Path, to: StoreFolder) -> Copied:
    """An earlier backup in `to` stays whole until the new one replaces it, in one step."""
    source = folder.existing_manifest()
    if to.path.resolve().is_relative_to(folder.path.resolve()):
        raise BeliefwaxError(f"{to.path} is within the store; give --to a folder outside it")
    if folder.path.resolve().is_relative_to(to.path.resolve()):
        raise BeliefwaxError(f"the store is within {to.path}; give --to a folder of its own")
    if not (to.path / _MARK).exists():
        require_empty(to)
    with locks.exclusive(to), locks.reading(folder):
        finish(to)
        _claim(to, source.id)
        with transaction(to) as changes:
            copier = _Copier(changes)
            # First, since it lets go of a record as soon as some checkpoint has it.
            copier.plain_files(folder, to, files_in(journal_folder(folder)))
            with last_checkpoint(folder, state) as checkpoint:
                _copy_store(checkpoint, to, copier)
            for path in files_in(to.path):
                if path not in copier.wanted and path.parent != to.locks:
                    changes.delete(path)
    return copier.copied


def require_empty(to: StoreFolder) -> None:
    if to.path.exists() and any(
        not e.name.startswith(".") and e != to.locks for e in to.path.iterdir()
    ):
        raise BeliefwaxError(f"{to.path} is not empty; give --to a new folder")


def copy_part(folder: StoreFolder, to: StoreFolder, part: Path) -> None:
    """The folder of `import` or `distill`, so that it hands nothing to the new store again."""
    with transaction(to) as changes:
        _Copier(changes).plain_files(folder, to, files_in(part))


def _claim(to: StoreFolder, store_id: str) -> None:
    mark, found = to.path / _MARK, to.manifest()
    if found is None:
        with replacing(mark) as scratch:
            scratch.write_bytes(msgspec.json.encode({"id": store_id, "runs": 0}))
    elif found.id != store_id:
        raise BeliefwaxError(f"{to.path} is a backup of another store; give --to a new folder")
    elif msgspec.json.decode(mark.read_bytes())["runs"] != found.runs:
        raise BeliefwaxError(
            f"{to.path} has been run since it was a backup, and may hold what the store does not; "
            "give --to a new folder"
        )


def _copy_store(checkpoint: Checkpoint, to: StoreFolder, copier: "_Copier") -> None:
    folder, manifest, committed = checkpoint.folder, checkpoint.manifest, checkpoint.committed
    for name, ledger in ledgers(manifest.pinned_rules()).items():
        for file in checkpoint.ledgers[name]:
            copier.ledger_file(file, ledger, to.tables / name / file.name)
    for pointer in committed.pointers():
        if (name := pointer["file"] or "") in checkpoint.changelogs:
            covered = checkpoint.changelogs[name].read(pointer["size"])
            copier.growing(covered, to.checkpoints / name)
    others = (e for e in folder.path.iterdir() if e.name not in _NOT_PLAIN_COPIES | _DERIVED)
    copier.plain_files(folder, to, files_in(*others))
    for path, segment in checkpoint.inbox.items():
        copier.new(to.state / path).write_bytes(segment)
    copier.wanted |= set(recovery.replace_state(copier.changes, to.state, manifest.id, committed))
    copier.new(to.manifest_file).write_bytes(manifest.text())
    mark = {"id": manifest.id, "runs": manifest.runs}
    copier.new(to.path / _MARK).write_bytes(msgspec.json.encode(mark))


class _Copier:
    def __init__(self, changes: Transaction) -> None:
        self.changes = changes
        self.wanted: set[Path] = set()
        self.copied = Copied()

    def new(self, target: Path) -> Path:
        self.wanted.add(target)
        return self.changes.replace(target)

    def ledger_file(self, file: LedgerFile, ledger: Ledger, target: Path) -> None:
        if file.is_whole:
            with file.held or file.path.open("rb") as source:
                self._unless_same(source, target)
            return
        with parquet_writer(scratch := self.new(target), ledger) as writer:
            for group in file.groups():
                writer.write_table(group.cast(writer.schema))
        self._count(scratch.stat().st_size)

    def growing(self, content: bytes, target: Path) -> None:
        """Added to in place: the earlier backup's pointer covers only the part that stays."""
        if not target.exists() or not content.startswith(held := target.read_bytes()):
            self._count(self.new(target).write_bytes(content))
            return
        self.wanted.add(target)
        with target.open("ab") as file:
            self._count(file.write(content[len(held) :]))
        sync(target)

    def plain_files(self, folder: StoreFolder, to: StoreFolder, paths: Iterable[Path]) -> None:
        """An index goes before the files that it lists, so it never knows of more than is there."""
        for path in sorted(paths, key=lambda path: path.suffix != _SQLITE):
            target = to.path / path.relative_to(folder.path)
            if path.suffix == _SQLITE:
                with database_copy(path, scratch := self.new(target)):
                    self._count(scratch.stat().st_size)
            elif f"{_SQLITE}-" not in path.name and not path.name.startswith("."):
                with path.open("rb") as source:
                    self._unless_same(source, target)

    def _unless_same(self, source: BinaryIO, target: Path) -> None:
        status = os.fstat(source.fileno())
        with suppress(FileNotFoundError):
            held = target.stat()
            if (held.st_size, held.st_mtime_ns) == (status.st_size, status.st_mtime_ns):
                self.wanted.add(target)
                self._count(0)
                return
        source.seek(0)
        with (scratch := self.new(target)).open("wb") as copy:
            shutil.copyfileobj(source, copy)
        os.utime(scratch, ns=(status.st_atime_ns, status.st_mtime_ns))
        self._count(status.st_size)

    def _count(self, size: int) -> None:
        self.copied.files += size > 0
        self.copied.unchanged += size == 0
        self.copied.bytes += size
