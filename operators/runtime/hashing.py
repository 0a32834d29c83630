"""Stable 64-bit hashes. They pick shards and stand for keys in state, so they are store format."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

Hashes = NDArray[np.uint64]

_PIECE = 2048  # texts: few enough to be made, hashed and freed within the cache


def hash_texts(texts: Iterable[str] | pa.Array) -> Hashes:
    pieces: Iterable[Iterable[bytes]]
    if isinstance(texts, pa.Array):
        encoded = texts.view(pa.binary())
        pieces = (encoded[at : at + _PIECE].to_pylist() for at in range(0, len(texts), _PIECE))
    else:
        pieces = [map(str.encode, texts)]
    digests = b"".join(b"".join(map(xxh3_64_digest, piece)) for piece in pieces)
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


def hash_rows(columns: Sequence[pa.Array]) -> Hashes:
    """Of whole rows. A column of nulls changes nothing, so a later release may add one."""
    total = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if column.null_count < len(column):
            texts = pc.binary_join(column, "\0") if pa.types.is_list(column.type) else column
            total = np.where(column.is_valid(), combine(total, _hash_values(texts)), total)
    return total


def _hash_values(column: pa.Array) -> Hashes:
    if not pa.types.is_string(column.type):
        numbers = (
            column.view(pa.int64()) if column.type.bit_width == 64 else column.cast(pa.int64())
        )
        return combine(numbers.fill_null(0).to_numpy().view(np.uint64) + 1, np.zeros(len(column)))
    encoded = column.fill_null("").dictionary_encode()
    hashes: Hashes = hash_texts(encoded.dictionary)[encoded.indices.to_numpy()]
    return hashes
