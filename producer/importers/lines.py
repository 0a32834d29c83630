"""A log file as JSON objects, one to a line, read on from where it was left."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import msgspec

MAX_LINE_BYTES = 64 * 1024 * 1024

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_BETWEEN_OBJECTS = re.compile(r"[\s\0\ufeff]*")
_LANDMARK_BYTES = 256
_BATCH_BYTES = 1 << 20
_NOT_JSON = b"?"


class LogFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.holds_back = False
        """Whether the last line was left out."""
        self._offset = 0
        self._landmark = b""

    def has_only_grown(self) -> bool:
        """Whether what was read last still stands where it stood. Never so for a packed file."""
        with self.path.open("rb") as file:
            file.seek(self._offset - len(self._landmark))
            return file.read(len(self._landmark)) == self._landmark

    def lines(self) -> Iterator[bytes]:
        """Leaves out a last line that is still being written. One that is too long is cut."""
        self.holds_back = False
        with self._open() as file:
            while line := file.readline(MAX_LINE_BYTES):
                size = len(line)
                if size == MAX_LINE_BYTES:
                    line = line[:_LANDMARK_BYTES]
                    while (rest := file.readline(MAX_LINE_BYTES)) and not rest.endswith(b"\n"):
                        size += len(rest)
                    size += len(rest)
                elif not self._offset and line.strip() in (b"{", b"["):  # indented, as by jq
                    line += file.read(MAX_LINE_BYTES)
                    size = len(line)
                elif not line.endswith(b"\n") and not _is_whole(line):
                    self.holds_back = True
                    return
                self._offset += size
                self._landmark = line[-_LANDMARK_BYTES:]
                if not line.isspace():
                    yield line

    def batches(self) -> Iterator[list[bytes]]:
        """The lines, about a megabyte at a time."""
        batch, size = [], 0
        try:
            for line in self.lines():
                batch.append(line)
                if (size := size + len(line)) >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
        except OSError:
            yield batch  # what came before the damage in a packed file
            raise
        yield batch

    def _open(self) -> IO[bytes]:
        file = self.path.open("rb", buffering=1 << 18)
        magic = file.read(4)
        codec = next((name for start, name in _CODECS.items() if magic.startswith(start)), None)
        if codec is None:
            file.seek(self._offset)
            return file
        import pyarrow as pa

        file.close()
        return io.BufferedReader(pa.input_stream(self.path, compression=codec), 1 << 18)


def repair(line: bytes) -> list[bytes]:
    """The objects of a line that a strict decoder refuses.

    Logs hold two objects on one line, bytes that are not UTF-8, and halves of surrogate pairs
    where a text was cut. What is beyond repair becomes one last piece that is still no JSON.
    """
    text, end, objects = line.decode(errors="replace"), 0, []
    decoder = json.JSONDecoder()
    try:
        while (gap := _BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
            value, end = decoder.raw_decode(text, gap.end())
            for each in value if isinstance(value, list) and value else [value]:
                objects.append(json.dumps(each, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        objects.append(_NOT_JSON)
    return objects


def _is_whole(line: bytes) -> bool:
    return _NOT_JSON not in repair(line)


def lenient(text: str | msgspec.Raw, kind: Any) -> Any:
    """JSON that stands inside a line, as `kind`; None if it has another shape."""
    try:
        return _decoder(kind).decode(text)
    except msgspec.ValidationError:
        return None
    except (msgspec.DecodeError, UnicodeError):
        whole = text.encode() if isinstance(text, str) else bytes(text)
    with suppress(msgspec.DecodeError, IndexError):
        return _decoder(kind).decode(repair(whole)[0])
    return None


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)
