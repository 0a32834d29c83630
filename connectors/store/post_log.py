"""The log in which posted records wait for their checkpoint, in `inbox/posted/`.

Records are numbered from 1, across streams and servers, and the flow's position is the last number
that it has read. One server appends. A segment is named for its first number, and holds entries,
each with checksums. Half an entry at a segment's end was never acknowledged, and is passed over.
"""

import os
import shlex
import struct
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from beliefwax.connectors.store.durable import sync
from beliefwax.schemas.errors import BeliefwaxError

_FIELDS = struct.Struct("<QQQ")  # the first number, and the post's size and checksum
_HEADER_BYTES = _FIELDS.size + 4  # and the checksum of those
_SEGMENT_BYTES = 16 * 1024 * 1024
_SEGMENT_SECONDS = 2.0  # so that no record stays here for long after its checkpoint


class Post(msgspec.Struct, frozen=True):
    """Records that were handed over together."""

    stream: str
    size: int
    """In records: one or more."""
    records: list[bytes] = []
    """Each one's JSON."""
    frame: bytes = b""
    """Or else all as an Arrow IPC stream of one batch, which `unpack` has checked."""

    @property
    def nbytes(self) -> int:
        return len(self.frame) + sum(map(len, self.records))


class Entry(NamedTuple):
    first: int
    post: Post

    @property
    def last(self) -> int:
        return self.first + self.post.size - 1


_decode = msgspec.msgpack.Decoder(Post).decode


def segments(inbox: Path) -> list[Path]:
    """From the oldest to the newest."""
    return sorted((inbox / "posted").glob("*.log"))


def next_entry(segment: BinaryIO) -> Entry | None:
    """None, with the file's position unmoved, where no whole entry follows."""
    start, header = segment.tell(), segment.read(_HEADER_BYTES)
    if len(header) == _HEADER_BYTES and any(header):  # a power cut may leave zeros
        first, size, checksum = _FIELDS.unpack_from(header)
        if header != _header(first, size, checksum):
            raise _damaged(segment, start)
        if len(content := segment.read(size)) == size:
            if xxh3_64_intdigest(content) != checksum:
                raise _damaged(segment, start)
            return Entry(first, _decode(content))
    segment.seek(start)
    return None


def last_in(segment: Path) -> int:
    """The number of its last record, or 0. It checks every entry on the way."""
    last = 0
    with suppress(FileNotFoundError), segment.open("rb") as file:  # a server may just delete it
        while entry := next_entry(file):
            last = entry.last
    return last


def drop_read(inbox: Path, position: int) -> None:
    """Delete the segments that hold nothing after a committed position. No server may be alive."""
    for segment in segments(inbox):
        if last_in(segment) <= position:
            segment.unlink()


class PostLog:
    """The appending side. It is not thread-safe."""

    def __init__(self, inbox: Path, position: int) -> None:
        """`position` is the flow's, which may be beyond the segments that are left."""
        self._folder = inbox / "posted"
        self._ends = {segment: last_in(segment) for segment in segments(inbox)}
        self.end = max([position, *self._ends.values()])
        """The last number that has been given out."""
        self._segment: Path | None = None
        self._began, self._bytes = 0.0, 0

    def append(self, posts: Sequence[Post]) -> list[Entry]:
        """Make posts durable with one sync.

        After an error the flow may yet read some of them, so their numbers are not used again.
        """
        added: list[Entry] = []
        parts: list[bytes] = []
        for post in posts:
            added.append(Entry(self.end + 1, post))
            content = msgspec.msgpack.encode(post)
            checksum = xxh3_64_intdigest(content)
            parts += _header(self.end + 1, len(content), checksum), content
            self.end += post.size
        segment, self._segment = self._growing() or self._start(added[0].first), None
        self._ends[segment] = self.end
        with segment.open("ab") as file:
            self._bytes += sum(map(file.write, parts))
            file.flush()
            os.fsync(file.fileno())
        self._segment = segment  # only now, since nothing may follow half an entry
        return added

    def drop(self, position: int) -> None:
        """Delete the finished segments that a committed position covers."""
        for segment, last in list(self._ends.items()):
            if last <= position and segment != self._growing():
                segment.unlink(missing_ok=True)
                del self._ends[segment]

    @property
    def is_empty(self) -> bool:
        return not self._ends

    def _growing(self) -> Path | None:
        if self._bytes >= _SEGMENT_BYTES or time.monotonic() - self._began >= _SEGMENT_SECONDS:
            return None
        return self._segment

    def _start(self, first: int) -> Path:
        if not self._folder.exists():
            self._folder.mkdir(parents=True)
            sync(self._folder.parent)
            sync(self._folder.parent.parent)
        segment = self._folder / f"{first:020}.log"
        segment.touch(exist_ok=False)
        sync(self._folder)
        self._began, self._bytes = time.monotonic(), 0
        return segment


def _header(*fields: int) -> bytes:
    packed = _FIELDS.pack(*fields)
    return packed + zlib.crc32(packed).to_bytes(4, "little")


def _damaged(segment: BinaryIO, start: int) -> BeliefwaxError:
    return BeliefwaxError(
        f"{segment.name}: these posted records are damaged from byte {start:,} on; restore the "
        "file from a backup, or keep a copy and go on with the records before that byte: "
        f"truncate -s {start} {shlex.quote(str(segment.name))}"
    )
