"""What differs between two stores, such as the same log under two sets of rules."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import polars.selectors as cs

from beliefwax.analytics.catalog import RESULTS
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, unknown
from beliefwax.schemas.rules import Rules, rules_table

KEYS = {
    "ranking": ("place",),
    "beliefs": ("agent", "place"),
    "yield": (),
    "epistemics": ("room", "container", "viewer", "subject"),
    "transitions": ("room", "container", "viewer"),
    "competence": ("agent", "capability"),
    "health": ("agent", "module"),
    "status": ("stream",),
}
"""The results that are compared, each with the columns that tell its rows apart."""

_ROUNDING = 1e-12
_NOT_COMPARED = ("share_low", "share_high", "lag", "consensus", "polarisation")
_LABELS = ("state", "trend", "status")  # `state=UNKNOWN` is 1 on the side where it holds
_LISTED_LAST = ("episodes", "agents", "outcomes")


def compare(before: Ledgers, after: Ledgers, results: Sequence[str]) -> pl.DataFrame:
    parts = []
    for name in results or KEYS:
        if name not in KEYS:
            raise unknown("result that can be compared", name, KEYS)
        old, new = (RESULTS[name].job(side, Query()).collect() for side in (before, after))
        parts.append(_changes(old, new, KEYS[name]).with_columns(result=pl.lit(name)))
    ending = ("measure", "before", "after", "change")
    return pl.concat(parts, how="diagonal").select("result", pl.exclude("result", *ending), *ending)


def _changes(before: pl.DataFrame, after: pl.DataFrame, keys: tuple[str, ...]) -> pl.DataFrame:
    """One row per number that differs, the largest change first. One side may be null."""

    def numbers(frame: pl.DataFrame, side: str) -> pl.DataFrame:
        measures = cs.numeric() - cs.by_name(*keys, *_NOT_COMPARED, require_all=False)
        labels = (pl.format("{}={}", pl.lit(name), name) for name in _LABELS if name in frame)
        return pl.concat(
            [
                frame.select(*keys, measures.cast(pl.Float64))
                .unpivot(index=keys, variable_name="measure", value_name=side)
                .cast({side: pl.Float64}),
                *(frame.select(*keys, measure=label, **{side: 1.0}) for label in labels),
            ]
        ).drop_nulls(["measure", side])

    change = pl.col("after") - pl.col("before")
    size = (pl.col("after").fill_null(0) - pl.col("before").fill_null(0)).abs()
    return (
        numbers(before, "before")
        .join(numbers(after, "after"), on=(*keys, "measure"), how="full", coalesce=True)
        .with_columns(change=change)
        .filter(change.is_null() | (size > _ROUNDING))
        # These are on other scales, and would hide the scores.
        .sort(pl.col("measure").is_in(_LISTED_LAST), -size, *keys, "measure")
    )


def changed_rules(before: Rules, after: Rules) -> list[tuple[str, Any, Any]]:
    """Each rule that differs, by its dotted name, with both values."""
    return list(_differences("", rules_table(before), rules_table(after)))


def _differences(path: str, before: Any, after: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _differences(f"{path}.{key}".lstrip("."), before.get(key), after.get(key))
    elif before != after:
        yield path, before, after
