"""Proof that a shorter file is an older copy, for when the longer one is gone.

A position has one digest, of all that was read. So for the latest records a store also keeps a
short checksum of the file up to each of them.
"""

from array import array

from xxhash import xxh3_64

from beliefwax.connectors.files.formats import AnyChunk, Chunk

Prefixes = dict[int, bytes]
"""By identity, the latest last: the checksums of the records that lead up to its position."""

_MOST_RECORDS = 100_000
_MOST_FILES = 64
_LAST_BYTES = 64 * 1024 * 1024
_WIDTH = array("I").itemsize


class Checksums:
    """Of one file of text, as far as it has been read. Parquet's rows have no bytes to check."""

    def __init__(self) -> None:
        self._running = xxh3_64()
        self._latest = array("I")

    def update(self, chunk: AnyChunk) -> None:
        if isinstance(chunk, Chunk):
            records = chunk.values
        else:
            records = [text.replace(b"\r", b"") for text in chunk.texts or ()]
        running, latest = self._running, self._latest
        if chunk.bytes_left > _LAST_BYTES:  # too early to be kept
            running.update(b"\n".join([*records, b""]))
            del latest[:]
            return
        for record in records:
            running.update(record + b"\n")
            latest.append(running.intdigest() & 0xFFFF_FFFF)
        del latest[:-_MOST_RECORDS]

    def keep(self, prefixes: Prefixes, identity: int) -> None:
        """In place of the oldest ones, since all of them are saved at each checkpoint."""
        prefixes.pop(identity, None)
        prefixes[identity] = self._latest.tobytes()
        while (
            len(prefixes) > _MOST_FILES or sum(map(len, prefixes.values())) > _MOST_RECORDS * _WIDTH
        ):
            del prefixes[next(iter(prefixes))]

    def agrees(self, kept: bytes, short_by: int) -> bool | None:
        """With the file that those were kept of. None if they do not reach back so far."""
        checksums = array("I", kept)
        if not self._latest or short_by >= len(checksums):
            return None
        return checksums[-1 - short_by] == self._latest[-1]
