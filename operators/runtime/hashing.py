"""Stable 64-bit hashes. They pick shards and stand for keys in state, so they are store format."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

Hashes = NDArray[np.uint64]


def hash_texts(texts: Iterable[str] | pa.Array) -> Hashes:
    encoded = (
        texts.view(pa.binary()).to_pylist()
        if isinstance(texts, pa.Array)
        else map(str.encode, texts)
    )
    digests = b"".join(map(xxh3_64_digest, encoded))
    return np.frombuffer(digests, ">u8").astype(np.uint64)


def combine(first: Hashes, *others: NDArray[np.generic]) -> Hashes:
    """Hash columns of eight-byte values together, row by row, with SplitMix64's finaliser."""
    mixed: NDArray[Any] = first
    for column in others:
        mixed = mixed ^ (mixed >> 30)
        mixed *= 0xBF58476D1CE4E5B9
        mixed ^= mixed >> 27
        mixed *= 0x94D049BB133111EB
        mixed ^= mixed >> 31
        mixed += column.view(np.uint64)
    return mixed
