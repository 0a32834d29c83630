"""What differs between two stores, such as the same log under two sets of rules."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import polars.selectors as cs

from beliefwax.analytics.catalog import RESULTS
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, unknown
from beliefwax.analytics.results.quality import PROGRESS
from beliefwax.analytics.warnings import log
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.event_fields import ROW
from beliefwax.schemas.ledgers import POSITION, SEQUENCE
from beliefwax.schemas.rules import Rules, differences, rules_table

KEYS = {
    "ranking": ("place",),
    "beliefs": ("agent", "place"),
    "yield": (),
    "epistemics": ("room", "container", "item", "viewer", "subject"),
    "transitions": ("room", "container", "item", "viewer"),
    "competence": ("agent", "capability"),
    "health": ("agent", "module"),
    "status": ("stream",),
}
"""The results that are compared, each with the columns that may tell its rows apart."""

_ROUNDING = 1e-12
_NOT_COMPARED = ("share_low", "share_high", "lag", "consensus", "polarisation")
_LABELS = ("state", "trend", "status")  # `state=UNKNOWN` is 1 on the side where it holds
_LISTED_LAST = ("episodes", "agents", "outcomes")


def compare(before: Ledgers, after: Ledgers, results: Sequence[str]) -> pl.DataFrame:
    if unlike := list(_input_differences(before, after)):
        log.warning(
            "%s and %s read different input, so more than their rules may set them apart: %s.",
            before.folder.path,
            after.folder.path,
            "; ".join(unlike),
        )
    parts = []
    for name in results or KEYS:
        if name not in KEYS:
            raise unknown("result that can be compared", name, KEYS)
        try:
            old, new = (RESULTS[name].job(side, Query()).collect() for side in (before, after))
        except BeliefwaxError as too_large:
            if results:
                raise
            log.warning("Not compared: %s", too_large)
            continue
        keys = tuple(key for key in KEYS[name] if key in old and key in new)
        parts.append(_changes(old, new, keys).with_columns(result=pl.lit(name)))
    ending = ("measure", "before", "after", "change")
    return pl.concat(parts, how="diagonal").select("result", pl.exclude("result", *ending), *ending)


def _input_differences(before: Ledgers, after: Ledgers) -> Iterator[str]:
    """By content where both stores have kept every event, and otherwise by position."""
    have_events = all(
        side.manifest.events_from_run == 1 and not side.manifest.events_left_out
        for side in (before, after)
    )
    for stream in STREAMS:
        old, new = _inputs(before, stream), _inputs(after, stream)
        if (read := old["records"].sum()) != new["records"].sum():
            yield f"{stream}: {read:,} records against {new['records'].sum():,}"
        elif have_events and _digest(before, stream) != _digest(after, stream):
            yield f"{stream}: as many records, but not the same events"
        elif not have_events and not old.equals(new):
            yield f"{stream}: as many records, but from other files, topics or offsets"


def _inputs(ledgers: Ledgers, stream: str) -> pl.DataFrame:
    return (
        ledgers.present(PROGRESS)
        .filter(pl.col("records") > 0, stream=stream, outcome="read")
        .group_by("source", "partition")
        .agg(pl.col("records").sum(), pl.col("offset").max())
        .sort("source", "partition")
        .collect()
    )


def _digest(ledgers: Ledgers, stream: str) -> int:
    """Of the events, whatever their order and wherever they came from."""
    event = pl.struct(pl.exclude([column.name for column in (*POSITION, ROW, SEQUENCE)]))
    events = ledgers.scan(f"events_{stream}")
    return int(events.select(event.hash().sum()).collect(engine="streaming").item())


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
    return list(differences(rules_table(before), rules_table(after)))
