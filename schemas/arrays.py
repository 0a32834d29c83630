"""Small tools for NumPy columns."""

import struct
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

ABSENT = np.iinfo(np.int64).min
"""Null in a NumPy column of times or ticks. It is below every real value."""


class ColumnBuilder:
    """A column that takes lists of numbers."""

    def __init__(self, code: Literal["q", "d"] = "q") -> None:
        self._code = code
        self._packed: list[bytes] = []

    def extend(self, values: Collection[Any]) -> None:
        self._packed.append(packed(values, self._code))

    def array(self) -> NDArray[Any]:
        return np.frombuffer(b"".join(self._packed), self._code)


def packed(values: Collection[Any], code: Literal["q", "d"]) -> bytes:
    """A column's bytes, at thrice the speed of NumPy or Arrow. Raises `struct.error` for a null."""
    return _packer(code, len(values))(*values)


@lru_cache(maxsize=64)
def _packer(code: str, count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}{code}").pack


def run_starts(values: NDArray[Any]) -> Indices:
    """Where each run of equal values begins."""
    return np.concatenate(([True], values[1:] != values[:-1])).nonzero()[0]


def stable_sort(values: Indices) -> tuple[Indices, Indices]:
    """Small whole numbers sorted, and their order. It is several times as fast as `argsort`."""
    shift = len(values).bit_length()
    paired = values << shift | np.arange(len(values))
    paired.sort()
    return paired >> shift, paired & ((1 << shift) - 1)
