"""A shard's saved state: one whole copy, and then what each checkpoint changed.

Bytewax saves a snapshot whole, so ours is only a `Pointer` into a file under `checkpoints/`. The
bytes that a pointer covers never change, and whatever follows them was never committed.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO, TypedDict

import msgspec
from xxhash import xxh3_64_intdigest

from beliefwax.connectors.store.durable import sync
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.connectors.store.transaction import Transaction
from beliefwax.schemas.errors import BeliefwaxError

_HEADER = struct.Struct("<QQ")  # of an entry: the size and the checksum of its MessagePack
_TAIL_BYTES = 2048
_LEAST_BYTES = 32 * 1024
_MOST_ENTRIES = 1000


class Pointer(TypedDict):
    file: str | None
    size: int
    tail: bytes
    """The latest entries, while they are too small to be worth a write and a sync."""


Snapshot = dict[str, Any]
"""What Bytewax saves of a shard. Version 1 holds its state, and version 2 is a `Pointer`."""


class Changelog:
    def __init__(self, folder: StoreFolder) -> None:
        self._folder = folder.checkpoints
        self._file: str | None = None
        self._size, self._tail = 0, b""
        self._entries = self._first_bytes = 0
        self._replaced: list[str] = []

    @property
    def snapshot(self) -> Snapshot:
        return {"version": 2, "file": self._file, "size": self._size, "tail": self._tail}

    @property
    def wants_whole(self) -> bool:
        """Whether to start afresh, which bounds both the file and the time to read it."""
        changes = self._size + len(self._tail) - self._first_bytes
        is_long = changes > max(self._first_bytes, _LEAST_BYTES) or self._entries >= _MOST_ENTRIES
        return is_long or not self._entries

    def resume(self, snapshot: Snapshot) -> list[Any]:
        """Go on from a snapshot. Gives every entry."""
        if snapshot["version"] == 1:
            return saved_in(snapshot, None)
        self._file, self._size, self._tail = snapshot["file"], snapshot["size"], snapshot["tail"]
        with (self._folder / self._file).open("rb") if self._file else nullcontext() as file:
            entries = list(_entries(snapshot, file))
        for entry in entries:
            self._count(len(entry))
        return list(map(msgspec.msgpack.decode, entries))

    def start_afresh(self) -> None:
        """The next entry is to be a whole copy. The old file stays until `committed`."""
        self._replaced += filter(None, [self._file])
        self._file, self._size, self._tail = None, 0, b""
        self._entries = self._first_bytes = 0

    def add(self, entry: Any, name: str) -> None:
        """When this returns, `snapshot` covers only durable bytes. `name` is for a new file."""
        self._append(entry)
        if len(self._tail) <= _TAIL_BYTES:
            return
        self._file = self._file or name
        with (self._folder / self._file).open("r+b" if self._size else "wb") as file:
            file.seek(self._size)
            file.write(self._tail)
            file.truncate()
            os.fsync(file.fileno())
        if not self._size:
            sync(self._folder)
        self._size, self._tail = self._size + len(self._tail), b""

    def start_with(self, whole: Any, name: str, changes: Transaction) -> Snapshot:
        """For a new log that is written from outside a run."""
        self._append(whole)
        if len(self._tail) > _TAIL_BYTES:
            self._file, self._size = (
                name,
                changes.replace(self._folder / name).write_bytes(self._tail),
            )
            self._tail = b""
        return self.snapshot

    def committed(self) -> None:
        """The last pointer that was given out is durable."""
        while self._replaced:
            (self._folder / self._replaced.pop()).unlink(missing_ok=True)

    def _append(self, entry: Any) -> None:
        encoded = msgspec.msgpack.encode(entry)
        self._tail += _HEADER.pack(len(encoded), xxh3_64_intdigest(encoded)) + encoded
        self._count(len(encoded))

    def _count(self, size: int) -> None:
        self._first_bytes = self._first_bytes or _HEADER.size + size
        self._entries += 1


def saved_in(snapshot: Snapshot, file: BinaryIO | None) -> list[Any]:
    """The entries of a snapshot of any version, given the file that it points into."""
    if snapshot["version"] > 1:
        return list(map(msgspec.msgpack.decode, _entries(snapshot, file)))
    # Version 1 took digests in another way, and a digest of 0 is one that is not known.
    records, young, young_digests, old, old_digests = snapshot["window"]
    window = (records, young, bytes(len(young_digests)), old, bytes(len(old_digests)))
    return [(snapshot["rows"], 0, snapshot["state"], window)]


def _entries(snapshot: Snapshot, file: BinaryIO | None) -> Iterator[memoryview]:
    rest = memoryview((file.read(snapshot["size"]) if file else b"") + snapshot["tail"])
    while rest:
        size, checksum = _HEADER.unpack(bytes(rest[: _HEADER.size]).ljust(_HEADER.size))
        entry, rest = rest[_HEADER.size :][:size], rest[_HEADER.size + size :]
        if xxh3_64_intdigest(entry) != checksum:
            raise _damaged(file.name if file else "the recovery state", "its checksum is wrong")
        yield entry


def check_files(folder: StoreFolder, pointers: Iterable[Pointer]) -> None:
    """Refuse a store that lacks some of the bytes which its committed pointers cover."""
    for pointer in pointers:
        if pointer["file"] is not None:
            path = folder.checkpoints / pointer["file"]
            if not path.exists() or path.stat().st_size < pointer["size"]:
                raise _damaged(path, "it is missing or cut short")


def drop_unused(folder: StoreFolder, pointers: Iterable[Pointer]) -> None:
    """Delete whatever no committed pointer covers. No worker may be alive."""
    sizes = {pointer["file"]: pointer["size"] for pointer in pointers}
    for path in folder.checkpoints.glob("*"):
        if path.name not in sizes:
            path.unlink()
        elif path.stat().st_size > sizes[path.name]:
            os.truncate(path, sizes[path.name])


def _damaged(path: Path | str, cause: str) -> BeliefwaxError:
    return BeliefwaxError(
        f"{path}: this part of the saved state is damaged ({cause}); restore the store from a "
        "backup, or make a new one from its events with `beliefwax replay`"
    )
