"""What outlives a ledger's pruned rows, so that results for the present stay the same."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from beliefwax.schemas.events import as_time as as_time

Step = Callable[[pl.LazyFrame], pl.LazyFrame]


@dataclass(frozen=True)
class Summary:
    """It is store format, unlike a cached aggregate: nothing can make it again.

    So it keeps the ledger's own columns, and where it can, the ledger's own rows.
    """

    ledger: str
    reduce: Step
    """Takes its own output stacked with what `start` gives."""
    key: tuple[str, ...] = ()
    """Rows that differ here have no bearing on one another."""
    start: Step = lambda rows: rows
    """From the ledger's rows."""
    finish: Step = lambda rows: rows
    """Before it is saved. `reduce` must take this output too."""


def with_seq(rows: pl.LazyFrame, *wanted: pl.LazyFrame) -> pl.LazyFrame:
    """The rows whose `seq` is in any of `wanted`."""
    return rows.join(pl.concat(each.select("seq") for each in wanted), on="seq", how="semi")
