"""Reading a long ledger in bounded memory.

Polars streams a scan, but its `group_by` keeps most input rows until the end once there are more
than a few thousand groups. So history is read in slices, and their results are folded together.
"""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

ROWS_AT_ONCE = 250_000


def sliced(scans: Iterable[pl.LazyFrame]) -> Iterator[pl.LazyFrame]:
    """Each must be a plain scan: a slice of a union or of a filter reads all that precedes it."""
    for scan in scans:
        rows = scan.select(pl.len()).collect().item()
        yield from (scan.slice(at, ROWS_AT_ONCE) for at in range(0, rows or 1, ROWS_AT_ONCE))


def fold(
    parts: Iterable[pl.LazyFrame], merge: Callable[[pl.LazyFrame], pl.LazyFrame]
) -> pl.DataFrame:
    """One result from those of the parts. `merge` takes several of them, stacked.

    It is called when the new rows outnumber the merged ones, so time is linear in all of them.
    """
    held: list[pl.DataFrame] = []
    waiting = 0
    for part in parts:
        held.append(part.collect())
        waiting += len(held[-1]) * (len(held) > 1)
        if waiting >= max(ROWS_AT_ONCE, len(held[0])):
            held, waiting = [merge(pl.concat(held).lazy()).collect()], 0
    return merge(pl.concat(held).lazy()).collect() if held[1:] else held[0]
