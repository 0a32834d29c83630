"""A file's content as JSON records."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from beliefwax.schemas.decoding import MAX_RECORD_BYTES

log = logging.getLogger(__name__)

_BLOCK_BYTES = 2 * 1024 * 1024


class Chunk(NamedTuple):
    values: list[bytes]
    lines: NDArray[np.int64]
    refused: dict[int, str]
    bytes_left: int


def is_readable(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", ".ndjson")


def read_chunks(path: Path) -> Iterator[Chunk]:
    """Every record, from the start. The same content always gives the same records."""
    size = path.stat().st_size
    with path.open("rb") as file:
        line, tail = 1, b""
        while block := file.read(_BLOCK_BYTES):
            *values, tail = (tail + block).split(b"\n")
            tail = tail[: MAX_RECORD_BYTES + 1]
            yield _chunk(values, line, max(0, size - file.tell() + len(tail)))
            line += len(values)
        if _is_half_written(tail):
            log.warning("%s:%d is unfinished; it will be read once it is whole", path, line)
        else:
            yield _chunk([tail], line, 0)


def _chunk(values: list[bytes], first_line: int, bytes_left: int) -> Chunk:
    lines = np.arange(first_line, first_line + len(values))
    values = [value[: MAX_RECORD_BYTES + 1].rstrip() for value in values]
    if not all(values):
        lines = lines[[bool(value) for value in values]]
        values = [value for value in values if value]
    return Chunk(values, lines, {}, bytes_left)


def _is_half_written(tail: bytes) -> bool:
    if not tail.startswith(b"{") or len(tail) > MAX_RECORD_BYTES:
        return False
    try:
        msgspec.json.decode(tail, type=msgspec.Raw)
    except msgspec.DecodeError as error:
        return "truncated" in str(error) or not tail.rstrip().endswith(b"}")
    except RecursionError:
        return False
    return False
