"""Stable 64-bit hashes. They pick shards and stand for keys in state, so they are store format."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Hashes = NDArray[np.uint64]


def hash_texts(texts: Collection[str]) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64, len(texts))


def combine(first: Hashes, *others: NDArray[np.generic]) -> Hashes:
    """Hash columns of eight-byte values together, row by row, with SplitMix64's finaliser."""
    mixed = first
    for column in others:
        mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9
        mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB
        mixed = (mixed ^ (mixed >> 31)) + column.view(np.uint64)
    return mixed
