"""The last, stateless step of the operator: the shards' rows become Arrow, all at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from beliefwax.operators.batch import Arrays
from beliefwax.operators.model import Layout
from beliefwax.schemas.arrays import Indices, stable_sort
from beliefwax.schemas.messages import Rows
from beliefwax.schemas.tables import arrow_schema, as_arrow

T = TypeVar("T")


class Stamped(NamedTuple):
    """One shard's new rows. They never leave their process."""

    layout: Layout
    labels: pa.RecordBatch
    origins: Indices
    """For each row, that of its record in `labels`."""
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
    sources = {id(part.labels): part.labels for part in parts}
    starts = dict(zip(sources, accumulate(map(len, sources.values()), initial=0), strict=False))
    labels = pa.concat_batches(sources.values()) if len(sources) > 1 else parts[0].labels

    # Back in log order, the rows compress better, and their labels are often in place already.
    origins, order = stable_sort(np.concatenate([p.origins + starts[id(p.labels)] for p in parts]))
    if not np.array_equal(origins, np.arange(len(labels))):
        labels = labels.take(origins)
    arrays = {
        name: np.concatenate([part.arrays[name] for part in parts]).take(order, axis=0)
        for name in parts[0].arrays
    }

    layout = parts[0].layout
    columns = layout.columns(arrays, labels) | {"seq": arrays["seq"]}
    schema = arrow_schema(layout.ledger)
    filled = [columns[f.name] if f.name in columns else labels[f.name] for f in schema]
    return pa.RecordBatch.from_arrays(list(map(as_arrow, filled, schema.types)), schema=schema)
