"""A batch of a table's rows, matched to a stream's fields, and each row as a JSON record."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import inspect

from beliefwax.schemas.arrays import Indices, Integers
from beliefwax.schemas.decoding import arrow_values
from beliefwax.schemas.decoding.layout import Layout, paths_of
from beliefwax.schemas.decoding.normalise import plain, to_json

_ROWS_AT_ONCE = 64

Cells = tuple[Any, ...]
Record = tuple[bytes, str | None]
"""A row as JSON, and why it is refused if a cell can be read in two ways."""


def leaves(stream: str | None, fields: Iterable[pa.Field]) -> Iterator[tuple[str, list[int]]]:
    """Structs become columns such as `emotion.arousal`, but a free-form value stays whole.

    Each comes with the indices that lead to it.
    """
    for at, field in enumerate(fields):
        kinds = paths_of(stream, field.name) if stream else []
        if not pa.types.is_struct(field.type) or any(_is_free(kind) for _, kind in kinds):
            yield field.name, [at]
            continue
        members = (member.with_name(f"{field.name}.{member.name}") for member in field.type)
        yield from ((name, [at, *inner]) for name, inner in leaves(stream, members))


def with_short_lists(stream: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Of a list that is longer than its field allows, just enough to refuse it."""
    for at, name in enumerate(batch.schema.names):
        column = batch.column(at)
        for _, kind in paths_of(stream, name) if arrow_values.is_list(column.type) else ():
            most = getattr(kind, "max_length", None)
            if most and (counts := arrow_values.lengths(column)).max(initial=0) > most:
                batch = batch.set_column(at, name, _first_items(column, counts, most + 1))
    return batch


def _first_items(lists: pa.Array, counts: Integers, most: int) -> pa.Array:
    """By indices, so that text which a dictionary holds stays packed."""
    kept = np.minimum(counts, most)
    offsets = np.cumulative_sum(kept, include_initial=True)
    skipped = np.cumulative_sum(counts - kept, include_initial=True)[:-1]
    items = lists.flatten().take(np.arange(offsets[-1]) + np.repeat(skipped, kept))
    return pa.ListArray.from_arrays(offsets.astype(np.int32), items, mask=lists.is_null())


class OwnRows:
    """Each row as a JSON object of the table's own columns."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._names: list[str] = batch.schema.names
        self.columns = [arrow_values.simplified(column) for column in batch.columns]
        self._block: tuple[int, list[Cells]] = (-1, [])

    def record(self, index: int) -> Record:
        """A few neighbours are unpacked with it, since bad rows often come in runs."""
        start = index - index % _ROWS_AT_ONCE
        if self._block[0] != start:
            self._block = start, _cells(c.slice(start, _ROWS_AT_ONCE) for c in self.columns)
        return self._record(self._block[1][index - start])

    def records(self, indices: Indices) -> list[Record]:
        return list(map(self._record, _cells(column.take(indices) for column in self.columns)))

    def _record(self, cells: Cells) -> Record:
        return to_json(dict(zip(self._names, map(plain, cells), strict=True))), None


class Matched(OwnRows):
    """`columns` are the table's leaves, as `layout` numbers them."""

    def __init__(
        self, stream: str, batch: pa.RecordBatch, mark: str | None, *, exact: bool
    ) -> None:
        super().__init__(with_short_lists(stream, batch))
        found = list(leaves(stream, batch.schema))
        self.columns = [
            pc.struct_field(self.columns[at], inner) if inner else self.columns[at]
            for _, (at, *inner) in found
        ]
        exact_columns = [  # a struct's member is typed, as a value in JSON is
            at
            for at, (name, indices) in enumerate(found)
            if exact or (indices[1:] and any(_is_free(kind) for _, kind in paths_of(stream, name)))
        ]
        self.layout = Layout(stream, [name for name, _ in found], mark, exact_columns)

    def _record(self, cells: Cells) -> Record:
        return self.layout.record(cells)


def _cells(columns: Iterable[pa.Array]) -> list[Cells]:
    return list(zip(*map(arrow_values.python_values, columns), strict=True))


def _is_free(kind: inspect.Type) -> bool:
    return isinstance(kind, inspect.AnyType)
