"""Reading a long ledger in bounded memory.

Polars streams a scan, but its `group_by` keeps most input rows until the end once there are more
than a few thousand groups. So history is read in slices, and their results are folded together.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import polars as pl

ROWS_AT_ONCE = 250_000
SLICES_IN_A_RANGE = 4
_SAMPLES_OF_A_SLICE = 100

Slices = list[pl.LazyFrame]
"""A ledger's rows, a bounded number at a time. There is always one, if only for the columns."""


def sliced(scans: Iterable[pl.LazyFrame]) -> Slices:
    """Each must be a plain scan: a slice of a union or of a filter reads all that precedes it."""
    return [
        scan.slice(at, ROWS_AT_ONCE)
        for scan in scans
        for at in range(0, count_rows(scan) or 1, ROWS_AT_ONCE)
    ]


def count_rows(rows: pl.LazyFrame) -> int:
    return int(rows.select(pl.len()).collect().item())


def fold(
    parts: Iterable[pl.LazyFrame], merge: Callable[[pl.LazyFrame], pl.LazyFrame], slices: int = 1
) -> pl.DataFrame:
    """`merge` of all the parts, stacked. It must accept its own output among them.

    It is called when the new rows fill so many `slices` and outnumber the merged ones, so time is
    linear in all of them.
    """
    held: list[pl.DataFrame] = []
    merged = waiting = 0
    for part in parts:
        if waiting >= max(slices * ROWS_AT_ONCE, merged):
            held = [merge(pl.concat(held).lazy()).collect()]
            merged, waiting = len(held[0]), 0
        held.append(part.collect())
        waiting += len(held[-1])
    return merge(pl.concat(held).lazy()).collect()


def ranges(slices: Slices, column: str) -> Iterator[Slices]:
    """The same rows, regrouped into ranges of a column's values, the lowest first.

    A range has a few slices' worth of rows, besides those that share its lowest value. Rows with a
    null are in none. A slice is read again for each range that it overlaps.
    """
    value, step = pl.col(column), max(1, ROWS_AT_ONCE // _SAMPLES_OF_A_SLICE)
    extents, samples = [], []
    for rows in slices:
        if len(values := rows.select(value).collect().to_series().drop_nulls().sort()):
            extents.append((rows, values[0], values[-1]))
            samples += values.gather_every(step).to_list()
    starts = sorted(set(sorted(samples)[:: SLICES_IN_A_RANGE * ROWS_AT_ONCE // step]))
    for start, end in pairwise([*starts, None]):
        is_within = value >= start if end is None else value.is_between(start, end, closed="left")
        yield [
            rows.filter(is_within)
            for rows, least, most in extents
            if start <= most and (end is None or least < end)
        ]
