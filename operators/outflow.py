"""The last, stateless step of the operator: the shards' rows become Arrow, all at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefwax.operators.batch import ABSENT, Arrays, Batch
from beliefwax.operators.model import Layout
from beliefwax.schemas.messages import Rows
from beliefwax.schemas.tables import arrow_schema

T = TypeVar("T")


class Stamped(NamedTuple):
    """One shard's new rows. They never leave their process."""

    layout: Layout
    records: Batch
    """The record behind each row."""
    arrays: Arrays


def to_arrow(items: Iterable[Stamped | T]) -> Iterator[Rows | T]:
    """One batch per ledger. Whatever else is among the items passes through."""
    by_ledger = defaultdict(list)
    for item in items:
        if isinstance(item, Stamped):
            by_ledger[item.layout.ledger.name].append(item)
        else:
            yield item
    for name, parts in by_ledger.items():
        yield Rows(name, _join(parts))


def _join(parts: list[Stamped]) -> pa.RecordBatch:
    sources = {id(part.records.labels): part.records.labels for part in parts}
    starts = dict(zip(sources, accumulate(map(len, sources.values()), initial=0), strict=False))
    origins = np.concatenate([p.records.rows + starts[id(p.records.labels)] for p in parts])
    labels = pa.concat_batches(sources.values()) if len(sources) > 1 else parts[0].records.labels

    # Back in log order, the rows compress better, and their labels are often in place already.
    shift = len(origins).bit_length()
    paired = np.sort(origins << shift | np.arange(len(origins)))  # several times as fast as argsort
    origins, order = paired >> shift, paired & ((1 << shift) - 1)
    if not np.array_equal(origins, np.arange(len(labels))):
        labels = labels.take(origins)
    arrays = {
        name: np.concatenate([part.arrays[name] for part in parts]).take(order, axis=0)
        for name in parts[0].arrays
    }

    layout = parts[0].layout
    columns = layout.columns(arrays, labels) | {"seq": arrays["seq"]}
    schema = arrow_schema(layout.ledger)
    return pa.RecordBatch.from_arrays(
        [_arrow(columns[f.name], f.type) if f.name in columns else labels[f.name] for f in schema],
        schema=schema,
    )


def _arrow(column: NDArray[Any] | pa.Array, kind: pa.DataType) -> pa.Array:
    if not isinstance(column, np.ndarray):
        return column
    column = np.ascontiguousarray(column)
    has_nulls = column.dtype == np.int64 and column.min() == ABSENT
    return pa.array(column, kind, mask=column == ABSENT if has_nulls else None)
