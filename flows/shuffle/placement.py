"""Which process Bytewax gives a key to. It offers no way to ask, or to choose."""

import _imp
from itertools import count


def process_of(key: str, processes: int) -> int:
    # Rust's default hasher is SipHash-1-3 with a zero key, and ends a text with 0xff. CPython has
    # the same function, for its bytecode files.
    digest = _imp.source_hash(0, key.encode() + b"\xff")
    return int.from_bytes(digest, "little") % processes


def key_of(process: int, processes: int) -> str:
    return next(key for key in map(str, count()) if process_of(key, processes) == process)
