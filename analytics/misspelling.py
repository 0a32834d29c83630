"""Filters that name nothing in the store, and the names that may have been meant."""

from collections.abc import Iterator
from typing import Literal

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, Result, brief, unknown

Engine = Literal["auto", "in-memory"]

_MOST_HINTS = 5
_FEW_NAMES, _SHORTLIST = 200, 30


def misspelt(
    result: Result, ledgers: Ledgers, query: Query, answer: pl.DataFrame, engine: Engine = "auto"
) -> Iterator[str]:
    """A message with the nearest names for each filter that names nothing in the store."""
    for column, values in query.where.items():
        if column in answer and answer[column].n_unique() >= len(values):
            continue
        rows = result.names(ledgers) if result.names else result.job(ledgers, Query())
        if column not in rows.collect_schema():
            continue
        known = rows.select(column).drop_nulls().collect(engine=engine)[column]
        found = set(known.filter(known.is_in(list(values))).unique())
        strange = [name for name in dict.fromkeys(values) if name not in found]
        for name in strange[:_MOST_HINTS]:
            yield str(unknown(column, name, likeliest(known, name)))
        if others := strange[_MOST_HINTS:]:
            yield f"nor is any {column} called {brief(', '.join(others))} ({len(others):,} names)"


def likeliest(known: pl.Series, name: str) -> pl.Series:
    """The names that `unknown` should weigh, sorted. It takes seconds over a hundred thousand."""
    known = known.unique()
    if len(known) > _FEW_NAMES:
        pieces = list({name[at : at + 3] for at in range(max(len(name[:120]) - 2, 1))} - {""})
        shared = known.str.find_many(pieces, ascii_case_insensitive=True, overlapping=True)
        longer = (known.str.len_chars().cast(pl.Int64) - len(name)).abs()
        ranked = pl.DataFrame({"name": known, "shared": shared.list.len(), "near": -longer})
        known = ranked.top_k(_SHORTLIST, by=["shared", "near", "name"])["name"]
    return known.sort()
