"""The last, stateless step of the operator: the shards' rows become Arrow, all at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from beliefwax.operators.runtime.model import NewRows
from beliefwax.schemas.arrays import stable_sort
from beliefwax.schemas.ledgers import POSITION
from beliefwax.schemas.messages import Rows
from beliefwax.schemas.tables import arrow_schema, as_arrow

T = TypeVar("T")


class ShardRows(NamedTuple):
    """One shard's new rows. They never leave their process."""

    rows: NewRows
    """Their origins index `table`."""
    table: pa.RecordBatch
    stream: str


def to_arrow(items: Iterable[ShardRows | T]) -> Iterator[Rows | T]:
    """One batch per ledger and stream. Whatever else is among the items passes through."""
    by_ledger = defaultdict(list)
    for item in items:
        if isinstance(item, ShardRows):
            by_ledger[item.rows.layout.ledger.name, item.stream].append(item)
        else:
            yield item
    for (name, _), parts in by_ledger.items():
        yield Rows(name, _join(parts))


def _join(parts: list[ShardRows]) -> pa.RecordBatch:
    sources = {id(part.table): part.table for part in parts}
    starts = dict(zip(sources, accumulate(map(len, sources.values()), initial=0), strict=False))
    table = pa.concat_batches(sources.values()) if len(sources) > 1 else parts[0].table
    origins = np.concatenate([rows.origins + starts[id(source)] for rows, source, _ in parts])
    first = parts[0].rows
    arrays = {name: np.concatenate([p.rows.arrays[name] for p in parts]) for name in first.arrays}
    columns = {}
    if first.made is not None:
        made = pa.concat_batches([part.rows.made for part in parts])
        columns = dict(zip(made.column_names, made.columns, strict=True))
        # An event may be large and make many rows, so only its position is copied to each.
        table = table.select([column.name for column in POSITION])
    else:
        # Most columns are the table's, then. Back in log order, those are often in place already.
        origins, order = stable_sort(origins)
        arrays = {name: array.take(order, axis=0) for name, array in arrays.items()}
    if not np.array_equal(origins, np.arange(len(table))):
        table = table.take(origins)

    columns |= first.layout.columns(arrays, table) | {"seq": arrays["seq"]}
    schema = arrow_schema(first.layout.ledger)
    filled = [columns[f.name] if f.name in columns else table[f.name] for f in schema]
    return pa.RecordBatch.from_arrays(list(map(as_arrow, filled, schema.types)), schema=schema)
