"""The map step: an input's rows become rows of a stream's fields."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh32_hexdigest

from beliefwax.connectors.mapping.epochs import read_epochs
from beliefwax.connectors.mapping.rows import InputRows, take
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.messages import Counters
from beliefwax.schemas.picked import Picked

T = TypeVar("T")

LEFT_OUT = "the map's `where` leaves it out"

_PLAIN_TYPES = (pa.string(), pa.int32(), pa.int64(), pa.float64())


class _MappedRows(TableRows):
    def accepted(self, refused: Collection[int]) -> Sequence[bytes]:
        """An event that its model refuses must show the input's row, and not the map's work."""
        return Picked(self.original, np.delete(np.arange(len(self)), list(refused)))


def map_step(items: Iterable[InputRows | T]) -> Iterator[TableRows | Counters | T]:
    """Whatever else is among the items passes through, in order."""
    counters = Counters()
    for item in items:
        if not isinstance(item, InputRows):
            yield item
            continue
        mapped = apply_map(item)
        counters.count(item.stream, "ignored", len(item) - len(mapped), LEFT_OUT)
        if len(mapped):
            yield mapped
    if counters:
        yield counters


def apply_map(rows: InputRows) -> TableRows:
    """The rows that `where` keeps. One that an expression cannot handle stays, as refused."""
    from beliefwax.connectors.mapping.evaluate import evaluate  # loads Polars

    if rows.map.where is not None:
        verdicts, failures = evaluate(rows.map.where, rows, "where")
        table = _refusing(rows.table, "where", failures)
        is_kept = np.array(verdicts.cast(pa.bool_()).fill_null(False))
        is_kept[list(table.refused)] = True
        rows = replace(rows, table=take(table, np.flatnonzero(is_kept)))
    table, fields = rows.table, {}
    for key, _ in rows.map.order_by:
        table = _refusing(table, "order_by", evaluate(key, rows, "order_by").failures)
    for name, value in rows.map.fields.items():
        if isinstance(value, tuple):
            items = [evaluate(expression, rows, "item") for expression in value]
            fields[name] = _lists([item.values for item in items], len(rows))
            failures = {at: why for item in items for at, why in item.failures.items()}
        else:
            fields[name], failures = evaluate(value, rows, "field")
        table = _refusing(table, name, failures | _not_finite(fields[name]))
    if "time" in fields:
        fields["time"], failures = read_epochs(fields["time"])
        table = _refusing(table, "time", failures)
    if rows.map.default_id:
        fields[rows.map.default_id] = _default_ids(rows)
    return _MappedRows(**vars(replace(table, columns=pa.record_batch(fields), exact=False)))


def sort_order(rows: InputRows) -> NDArray[np.intp]:
    """Rows that tie keep their order, and those with no key come last."""
    from beliefwax.connectors.mapping.evaluate import evaluate

    keys, directions = {}, []
    for at, (key, descends) in enumerate(rows.map.order_by):
        keys[str(at)] = evaluate(key, rows, "order_by").values
        directions.append((str(at), "descending" if descends else "ascending"))
    return np.asarray(pc.sort_indices(pa.table(keys), directions), np.intp)


def _refusing(table: TableRows, key: str, failures: dict[int, str]) -> TableRows:
    reasons = {index: f"{key}: {why}" for index, why in failures.items()}
    return replace(table, refused=reasons | table.refused)


def _not_finite(values: pa.Array) -> dict[int, str]:
    if not pa.types.is_floating(values.type):
        return {}
    indices = pc.indices_nonzero(pc.invert(pc.is_finite(values))).to_pylist()
    return dict.fromkeys(indices, "the map gives no finite number here, as after a division by 0")


def _lists(items: list[pa.Array], rows: int) -> pa.Array:
    """A list of text for each row, without its nulls."""
    texts = pa.chunked_array(items, pa.string())
    by_row = np.arange(len(texts)).reshape(len(items), rows).T
    is_given = np.asarray(texts.is_valid(), bool)[by_row]
    ends = np.cumulative_sum(is_given.sum(axis=1), include_initial=True)
    return pa.ListArray.from_arrays(ends, texts.take(by_row[is_given]).combine_chunks())


def _default_ids(rows: InputRows) -> pa.Array:
    table = rows.table
    if table.partitions is not None:
        parts = [table.source, _text(table.partitions), _text(table.offsets)]
        parts += [] if table.rows is None else [_text(table.rows)]
    else:
        # Two pipes, or two files given to `send`, may begin alike and go on differently.
        cells = [_text(each) for each in table.columns.columns if each.type in _PLAIN_TYPES]
        content = pc.binary_join_element_wise(
            _text(table.offsets), *cells, "\x1f", null_handling="replace"
        )
        checks = pa.array(map(xxh32_hexdigest, content.cast(pa.binary()).to_pylist()), pa.string())
        parts = [f"{rows.identity:016x}", _text(table.offsets), checks]
    return pc.binary_join_element_wise(*parts, "-")


def _text(values: "pa.Array | np.ndarray") -> pa.Array:
    return pa.array(values).cast(pa.string())
