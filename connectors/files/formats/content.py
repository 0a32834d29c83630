"""The bytes of a file or a pipe, unpacked, in blocks."""

import fcntl
import io
import os
import select
import signal
import sys
import time
from pathlib import Path
from typing import Any

from beliefwax.connectors.files.formats.chunks import STDIN, Incomplete, InputFile

BLOCK_BYTES = 2 * 1024 * 1024

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
_MAGIC_BYTES = 4
_LANDMARK_BYTES = 1024
_GATHER_SECONDS = 0.05


class Replaced(Incomplete):
    """The file no longer holds what was being read from it, as after a rotation."""


def is_pipe(path: Path) -> bool:
    """Whether it can be read only once, or only by this process."""
    return path == STDIN or (path.exists() and not path.is_file() and not path.is_dir())


class Content:
    """The first bytes say how it is packed, whatever its name."""

    def __init__(self, origin: InputFile) -> None:
        self._origin = origin
        self.is_pipe = is_pipe(origin.path)
        self.raw = _Pipe(origin.path) if self.is_pipe else _File(origin)
        magic = self.raw.magic()
        self._codec = next((name for key, name in _CODECS.items() if magic.startswith(key)), None)
        self.is_parquet = magic == b"PAR1"
        self.is_compressed = self._codec is not None
        self.is_plain = not (self.is_parquet or self.is_compressed)
        self._unpacked: Any = self.raw
        self._at_start = True
        if self.is_compressed:
            import pyarrow as pa

            self._unpacked = pa.CompressedInputStream(pa.PythonFile(self.raw, "r"), self._codec)

    @property
    def bytes_left(self) -> int:
        return self.raw.bytes_left

    def read(self) -> bytes:
        """Empty at the end. Only a pipe waits."""
        block = self._read()
        # A log that was truncated under a writer which does not append begins with a hole.
        if self._at_start and block.startswith(bytes(_MAGIC_BYTES)):
            while block and not (block := block.lstrip(b"\0")):
                block = self._read()
        self._at_start = self._at_start and not block
        return block

    def _read(self) -> bytes:
        try:
            block: bytes = self._unpacked.read(BLOCK_BYTES)
        except OSError as error:
            if error.errno is not None:  # the system's, not the codec's
                raise
            raise Incomplete(
                f"{self._origin}: the {self._codec} data is cut short or damaged ({error}); "
                "wait until it is whole, or copy it again"
            ) from None
        return block

    def is_being_written(self) -> bool:
        return isinstance(self.raw, _File) and self.raw.has_writer()

    def has_only_grown(self) -> bool:
        return isinstance(self.raw, _File) and self.raw.has_only_grown()

    def close(self) -> None:
        """A file opens again at the next read, so following many files holds no descriptors."""
        self.raw.release()


class _Source(io.RawIOBase):
    bytes_left = 0
    _descriptor: int | None = None

    def readable(self) -> bool:
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def close(self) -> None:
        self.release()


class _File(_Source):
    def __init__(self, origin: InputFile) -> None:
        self._origin = origin
        self._offset = 0
        self._first = self._last = b""
        self._inode = os.fstat(self._opened()).st_ino

    def magic(self) -> bytes:
        return os.pread(self._opened(), _MAGIC_BYTES, 0)

    def read(self, size: int = BLOCK_BYTES, /) -> bytes:
        block = os.pread(self._opened(), size, self._offset)
        if not self._landmarks_stand():
            raise Replaced(
                f"{self._origin}: it was rewritten while it was being read; "
                "run again once its writer is done"
            )
        self._offset += len(block)
        self._first += block[: _LANDMARK_BYTES - len(self._first)]
        self._last = (self._last + block[-_LANDMARK_BYTES:])[-_LANDMARK_BYTES:]
        self.bytes_left = max(0, os.fstat(self._opened()).st_size - self._offset)
        return block

    def has_only_grown(self) -> bool:
        """As far as can be told without reading it all again."""
        status = os.fstat(self._opened())
        is_longer = status.st_size > self._offset >= _MAGIC_BYTES
        return is_longer and status.st_ino == self._inode and self._landmarks_stand()

    def has_writer(self) -> bool:
        """Linux grants the file's owner a read lease unless somebody has it open for writing."""
        descriptor = self._opened()
        if sys.platform == "linux":
            try:
                # Breaking a lease sends a signal, and the usual one would end this process.
                fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            except BlockingIOError:
                return True
            except OSError:
                pass
        return os.fstat(descriptor).st_size > self._offset

    def _landmarks_stand(self) -> bool:
        first = os.pread(self._opened(), len(self._first), 0)
        last = os.pread(self._opened(), len(self._last), self._offset - len(self._last))
        return (first, last) == (self._first, self._last)

    def _opened(self) -> int:
        if self._descriptor is None:
            self._descriptor = os.open(self._origin.path, os.O_RDONLY)
        return self._descriptor


class _Pipe(_Source):
    def __init__(self, path: Path) -> None:
        # Standard input may be a socket, which cannot be opened by name.
        self._descriptor = self._pipe = os.dup(0) if path == STDIN else os.open(path, os.O_RDONLY)
        self._ahead = b""
        self._ended = False

    def magic(self) -> bytes:
        while len(self._ahead) < _MAGIC_BYTES and not self._ended:
            self._ahead += self._take(_MAGIC_BYTES - len(self._ahead), None)
        return self._ahead

    def read(self, size: int = BLOCK_BYTES, /) -> bytes:
        """Waits for a first byte, then gathers briefly: a pipe gives little at a time."""
        block = bytearray(self._ahead or self._take(size, None))
        self._ahead = b""
        deadline = time.monotonic() + _GATHER_SECONDS
        while len(block) < size and not self._ended and (left := deadline - time.monotonic()) > 0:
            block += self._take(size - len(block), left)
        return bytes(block)

    def _take(self, size: int, timeout: float | None) -> bytes:
        if self._ended or not select.select([self._pipe], [], [], timeout)[0]:
            return b""
        taken = os.read(self._pipe, size)
        self._ended = not taken
        return taken
