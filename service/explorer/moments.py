"""The time slider: which clocks a view's rows have, and the store as it was at a moment of one."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time
from typing import Any, NamedTuple

import polars as pl

from beliefwax.analytics.excerpt import Excerpt, Filter
from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query, brief, moment
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.query_options import MAX_INTEGER
from beliefwax.schemas.wording import counted, iso_time

CLOCKS = {
    "as_of": {
        "belief_updates": "seen_time",
        "events_episodes": "time",
        "queen_lines": "time",
        "scene_updates": "seen_time",
        "memory_changes": "seen_time",
        "vital_updates": "seen_time",
    },
    "as_of_tick": {"belief_updates": "seen_tick", "events_episodes": "tick"},
    "read_by": {"progress": "time"},  # a refused record has no time but that of its reading
}
"""By the parameter that gives a moment, the column that each ledger is cut by."""
UNITS = {"as_of": "time", "as_of_tick": "tick", "read_by": "time of reading"}
_NOUNS = {
    "belief_updates": "belief update",
    "events_episodes": "episode",
    "queen_lines": "escalation record",
    "scene_updates": "scene event",
    "memory_changes": "memory change",
    "vital_updates": "vital",
    "progress": "count",
}


class Moment(NamedTuple):
    clock: str
    at: Any
    """A tick or a time."""

    @classmethod
    def asked(cls, given: Mapping[str, str], ledgers: Sequence[str]) -> "Moment | None":
        """None is the present. Events and their reading do not share a clock."""
        for clock in CLOCKS:
            if (text := given.get(clock)) and (clock == "read_by") == ("progress" in ledgers):
                is_tick = clock == "as_of_tick"
                at = whole_number(clock, text) if is_tick else moment(clock, text, time.max)
                return cls(clock, at)
        return None

    @property
    def parameter(self) -> dict[str, str]:
        return {self.clock: iso_time(self.at) if isinstance(self.at, datetime) else str(self.at)}

    def __str__(self) -> str:
        if isinstance(self.at, datetime):
            return f"{self.at:%Y-%m-%d %H:%M:%S} UTC"
        return f"tick {self.at:,}"


class Span(NamedTuple):
    first: Any
    last: Any
    untimed: int
    """The rows that have no value on the clock."""


def whole_number(name: str, text: str) -> int:
    try:
        if abs(number := int(text)) <= MAX_INTEGER:
            return number
    except ValueError:
        pass
    raise BeliefwaxError(f"{name}: `{brief(text)}` is not a whole number of 64 bits")


def span(ledgers: Ledgers, clock: str, ledger: str) -> Span:
    """It starts where pruning left off."""
    column = pl.col(CLOCKS[clock][ledger])

    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        if "untimed" in rows.collect_schema():
            return rows.select(pl.min("first"), pl.max("last"), pl.sum("untimed"))
        untimed = column.null_count().cast(pl.Int64)
        return rows.select(first=column.min(), last=column.max(), untimed=untimed)

    aggregate = Aggregate(f"span-{ledger}-{clock}", ledger, reduce)
    first, last, untimed = ledgers.present(aggregate).collect().row(0)
    if first is not None and ledgers.cut is not None:
        pruned = ledgers.outliving(ledger).select(column.max()).collect().item()
        first = max(first, pruned or first) if clock == "as_of_tick" else max(first, ledgers.cut)
    return Span(first, last, untimed)


def spans(ledgers: Ledgers, names: Sequence[str]) -> dict[str, Span]:
    """Over these ledgers, of each clock that moves in them."""
    found = {}
    for clock, columns in CLOCKS.items():
        if clock == "as_of_tick" and "belief_updates" not in names:
            continue  # a tool call's tick only orders its versions
        own = [span(ledgers, clock, name) for name in names if name in columns]
        if timed := [each for each in own if each.first is not None]:
            first, last = min(each.first for each in timed), max(each.last for each in timed)
            if first < last:
                found[clock] = Span(first, last, sum(each.untimed for each in own))
    return found


def as_it_was(ledgers: Ledgers, when: Moment, names: Sequence[str]) -> dict[str, Filter]:
    """For an `Excerpt`. A ledger with no value at all on the moment's clock stays as it is now."""
    if when.clock == "as_of_tick":
        if "belief_updates" in names:
            Query(as_of_tick=when.at).require_unpruned(ledgers, "belief_updates")
    elif ledgers.cut is not None and when.at < ledgers.cut:
        raise BeliefwaxError(
            f"this store's history before {iso_time(ledgers.cut)} was pruned; choose a later time"
        )
    filters = {name: _until(when, name) for name in names if _has(ledgers, when.clock, name)}
    if when.clock == "read_by":
        filters["dead_letters"] = _read_so_far(Excerpt(ledgers, dict(filters)))
    else:
        filters |= dict.fromkeys(("progress", "dead_letters"), pl.LazyFrame.clear)
    return filters


def caveats(ledgers: Ledgers, when: Moment, names: Sequence[str]) -> Iterator[str]:
    """What `as_it_was` leaves out of these ledgers, or cannot take back."""
    unit, timeless = UNITS[when.clock], []
    for name in names:
        if not _has(ledgers, when.clock, name):
            if ledgers.whole(name).select(pl.len()).collect().item():
                timeless.append(f"{_NOUNS[name]}s")
        elif untimed := span(ledgers, when.clock, name).untimed:
            yield f"This leaves out {counted(untimed, _NOUNS[name])} with no {unit}."
    if timeless:
        yield f"These have no {unit}, and are shown as they are now: {', '.join(timeless)}."


def _has(ledgers: Ledgers, clock: str, ledger: str) -> bool:
    return ledger in CLOCKS[clock] and span(ledgers, clock, ledger).first is not None


def _until(when: Moment, ledger: str) -> Filter:
    column = pl.col(CLOCKS[when.clock][ledger])
    # The results of vitals find the moment themselves, as some may be dated in the future.
    is_kept = column.is_not_null() if ledger == "vital_updates" else column <= when.at
    return lambda rows: rows.filter(is_kept)


def _read_so_far(then: Ledgers) -> Filter:
    source = ("stream", "source", "partition")
    # Progress gives a partition's next offset, but a file's last line.
    last = pl.col("offset") - pl.col("partition").is_not_null().cast(pl.Int64)
    ends = then.whole("progress").filter(outcome="read").group_by(source).agg(_end=last.max())
    return lambda rows: (
        rows.join(ends, on=source, nulls_equal=True, maintain_order="left")
        .filter(pl.col("offset") <= pl.col("_end"))
        .drop("_end")
    )
