"""A sequence whose items are made only when they are asked for."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from beliefwax.schemas.arrays import Indices

T = TypeVar("T")


class Picked(Sequence[T]):
    """`item(index)` for each of `indices`. It spares rendering the rows that no model refuses."""

    def __init__(self, item: Callable[[int], T], indices: Indices) -> None:
        self._item = item
        self._indices = indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, at: Any) -> Any:
        return self._item(int(self._indices[at]))
