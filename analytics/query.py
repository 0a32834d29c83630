"""What a named result is, and what may be asked of one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Any

import polars as pl

from beliefwax.analytics.ledgers import Ledgers, Reduction
from beliefwax.schemas.errors import BeliefwaxError


@dataclass(frozen=True)
class Query:
    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The values wanted in each column."""
    by: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    as_of: datetime | None = None
    as_of_tick: int | None = None

    def matching(self, rows: pl.LazyFrame, *columns: str) -> pl.LazyFrame:
        """Apply `where`: all of it, or just these columns."""
        for column, values in self.where.items():
            if column in columns or not columns:
                rows = rows.filter(pl.col(column).is_in(list(values)))
        return rows

    def in_period(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Rows whose `time` is from `since`, and before `until`."""
        if self.since is not None:
            rows = rows.filter(pl.col("time") >= self.since)
        if self.until is not None:
            rows = rows.filter(pl.col("time") < self.until)
        return rows

    def prefix(self, ledgers: Ledgers, ledger: str) -> pl.LazyFrame:
        """The rows up to `as_of` and `as_of_tick`, by the ledger's `seen_time` and `seen_tick`."""
        rows = ledgers.scan(ledger)
        for unit, limit in (("time", self.as_of), ("tick", self.as_of_tick)):
            if limit is not None:
                seen = pl.col(f"seen_{unit}")
                own = self.matching(rows, *rows.collect_schema().names())
                if untimed := own.select(seen.null_count()).collect().item():
                    other = "--as-of-tick" if unit == "time" else "--as-of"
                    raise BeliefwaxError(
                        f"{untimed:,} rows of {ledger} have no {unit}, so they cannot be placed "
                        f"before or after it; give events a `{unit}`"
                        + (f", or try {other}" if "seen_tick" in rows.collect_schema() else "")
                    )
                rows = rows.filter(seen <= limit)
        return rows

    def reduced(self, ledgers: Ledgers, reduction: Reduction) -> pl.LazyFrame:
        """A reduction at the moment asked for. Only the past scans history."""
        if self.as_of is None and self.as_of_tick is None:
            return ledgers.present(reduction)
        return reduction.reduce(self.prefix(ledgers, reduction.ledger))


@dataclass(frozen=True)
class Result:
    name: str
    description: str
    """What one row is, and what it holds."""
    job: Callable[[Ledgers, Query], pl.LazyFrame]
    filters: tuple[str, ...] = ()
    """The columns that `where` may name."""
    options: tuple[str, ...] = ()
    """The other fields of `Query` that the job heeds."""

    def ask(self, given: Mapping[str, Any]) -> Query:
        """A checked query from keyword arguments. None means not given."""
        given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() - {*self.filters, *self.options}:
            takes = ", ".join(map(_flag, (*self.filters, *self.options))) or "no filter"
            raise BeliefwaxError(f"{self.name} does not take {_flag(name)}; it takes {takes}")
        by = [part.strip() for text in _several(given.get("by", ())) for part in text.split(",")]
        return Query(
            {name: _several(given[name]) for name in self.filters if name in given},
            tuple(dict.fromkeys(by)),
            since=_moment("since", given.get("since")),
            until=_moment("until", given.get("until")),
            as_of=_moment("as_of", given.get("as_of")),
            as_of_tick=given.get("as_of_tick"),
        )


def unknown(kind: str, name: str, known: Iterable[str]) -> BeliefwaxError:
    """An error that offers the nearest names."""
    known = list(known)
    near = get_close_matches(name, known, n=3, cutoff=0.5)
    hint = f"did you mean {' or '.join(near)}?" if near else f"try {', '.join(known[:20])}"
    return BeliefwaxError(f"no {kind} is called `{name}`; {hint}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _several(value: str | int | Iterable[str | int]) -> tuple[str, ...]:
    return (str(value),) if isinstance(value, str | int) else tuple(map(str, value))


def _moment(name: str, value: datetime | str | None) -> datetime | None:
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise BeliefwaxError(
                f"{_flag(name)}: `{value}` is not ISO 8601; write 2026-03-04 or 2026-03-04T12:00Z"
            ) from None
    return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))
