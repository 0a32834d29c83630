"""What a named result is, and what may be asked of one."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from difflib import get_close_matches
from typing import Any, overload

import polars as pl

from beliefwax.analytics.folding import Slices, count_rows
from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.query_options import MAX_INTEGER
from beliefwax.schemas.wording import counted, shortened

_FEW_KEYS = 20


@dataclass(frozen=True)
class Query:
    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The values wanted in each column."""
    by: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    as_of: datetime | None = None
    as_of_tick: int | None = None
    every: int | None = None
    """The ticks between the rows of a trend."""
    chain: tuple[str, ...] = ()
    """Whose belief about whose belief, the outermost first."""
    why: bool = False
    text: str | None = None
    """What to search for."""
    budget: int | None = None
    """The most characters of prompt text."""

    def groups(self, known: Mapping[str, pl.Expr]) -> list[pl.Expr]:
        """What `by` names, among the groupings that a result knows."""
        for name in self.by:
            if name not in known:
                raise unknown("grouping", name, known)
        return [known[name].alias(name) for name in self.by]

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
        self.require_unpruned(ledgers, ledger)
        return self.up_to(ledgers.whole(ledger), ledger)

    def slices(self, ledgers: Ledgers, ledger: str, *columns: str) -> Slices:
        """`prefix`, a bounded number of rows at a time, under the filters on these columns."""
        slices = ledgers.slices(ledger)
        limits = {"seen_time": self.as_of, "seen_tick": self.as_of_tick}
        if within := [pl.col(name) <= at for name, at in limits.items() if at is not None]:
            self.prefix(ledgers, ledger)  # refuses what cannot be answered
            early = (rows.filter(within) for rows in slices)
            slices = [rows for rows in early if count_rows(rows)] or [ledgers.empty(ledger)]
        return [self.matching(rows, *columns) for rows in slices] if columns else slices

    def require_unpruned(self, ledgers: Ledgers, ledger: str) -> None:
        """Refuse a moment that some pruned row came after."""
        limits = (("as_of", "seen_time", self.as_of), ("as_of_tick", "seen_tick", self.as_of_tick))
        for option, column, limit in limits if ledgers.cut else ():
            if limit is not None:
                rows = ledgers.outliving(ledger)
                own = self.matching(rows, *rows.collect_schema().names())
                last = own.select(pl.max(column)).collect().item()
                if last is not None and last > limit:
                    raise BeliefwaxError(
                        f"{_flag(option)}: this history was pruned up to {last}; "
                        "ask about that or later, or ask a backup"
                    )

    def up_to(self, rows: pl.LazyFrame, ledger: str) -> pl.LazyFrame:
        """`prefix`, of some of a ledger's rows."""
        for unit, limit in (("time", self.as_of), ("tick", self.as_of_tick)):
            if limit is not None:
                columns = rows.collect_schema().names()
                other = "--as-of-tick" if unit == "time" else "--as-of"
                own = self.matching(rows, *columns)
                require_clock([own], ledger, unit, other if "seen_tick" in columns else None)
                rows = rows.filter(pl.col(f"seen_{unit}") <= limit)
        return rows

    def reduced(self, ledgers: Ledgers, aggregate: Aggregate) -> pl.LazyFrame:
        """An aggregate at the moment asked for. Only the past scans history.

        It may lack rows that the filters on its `key` would drop.
        """
        if self.as_of is not None or self.as_of_tick is not None:
            return aggregate.over(self.slices(ledgers, aggregate.ledger, *aggregate.key)).lazy()
        if aggregate.key and aggregate.key[0] in self.where:
            return ledgers.present_for(aggregate, self.where[aggregate.key[0]])
        return ledgers.present(aggregate)


@dataclass(frozen=True)
class Result:
    name: str
    description: str
    """What one row is, and what it holds."""
    job: Callable[[Ledgers, Query], pl.LazyFrame]
    filters: tuple[str, ...] = ()
    """The columns that `where` may name."""
    options: tuple[str, ...] = ()
    """The other options that it heeds: fields of `Query`, or numbers under `[query]`."""
    names: Callable[[Ledgers], pl.LazyFrame] | None = None
    """Every value of the filters' columns, where the plain result lacks some or is slow."""
    quick_with: str | None = None
    """The filter with which it reads only a few keys of an aggregate, however large the store."""

    def is_quick(self, given: Mapping[str, Any]) -> bool:
        """A server does not make such a query wait for slow ones."""
        is_past = given.get("as_of") is not None or given.get("as_of_tick") is not None
        keys = None if self.quick_with is None else given.get(self.quick_with)
        return not is_past and keys is not None and len(_several(keys)) <= _FEW_KEYS

    @property
    def flags(self) -> list[str]:
        return [_flag(name) for name in (*self.filters, *self.options)]

    def ask(self, given: Mapping[str, Any]) -> Query:
        """A checked query from keyword arguments. None means not given."""
        given = {name: value for name, value in given.items() if value is not None}
        if stray := given.keys() - {*self.filters, *self.options}:
            raise BeliefwaxError(
                f"{self.name} does not take {_flag(min(stray))}; it takes {', '.join(self.flags)}"
            )
        for name, value in given.items():
            if isinstance(value, int) and abs(value) > MAX_INTEGER:
                raise BeliefwaxError(f"{_flag(name)}: expected a whole number of 18 digits at most")
        by = [part.strip() for text in _several(given.get("by", ())) for part in text.split(",")]
        chain = given.get("chain", ())
        if isinstance(chain, str):  # a list is taken as it is, so its names may have commas
            chain = filter(None, map(str.strip, chain.split(",")))
        return Query(
            {name: _several(given[name]) for name in self.filters if name in given},
            tuple(dict.fromkeys(filter(None, map(str.lower, by)))),
            since=moment("since", given.get("since"), time.min),
            until=moment("until", given.get("until"), time.max),
            as_of=moment("as_of", given.get("as_of"), time.max),
            as_of_tick=given.get("as_of_tick"),
            every=given.get("every"),
            chain=_several(chain),
            why=bool(given.get("why")),
            text=given.get("text"),
            budget=given.get("budget"),
        )


def require_clock(slices: Slices, ledger: str, unit: str, instead: str | None) -> None:
    """Refuse rows that have no `time`, or no `tick`: leaving them out would give wrong answers."""
    nulls = pl.col(f"seen_{unit}").null_count()
    if untimed := sum(rows.select(nulls).collect().item() for rows in slices):
        raise BeliefwaxError(
            f"{ledger} has {counted(untimed, 'row')} with no {unit}, so it cannot be put in order "
            f"by {unit}; give events a `{unit}`" + (f", or try {instead}" if instead else "")
        )


def unknown(kind: str, name: str, known: Iterable[str]) -> BeliefwaxError:
    """An error that offers the nearest names."""
    known, wanted = list(known), name.casefold()
    within = sorted((each for each in known if wanted in each.casefold()), key=len)
    name, known = brief(name), list(map(brief, known))  # matching takes quadratic time, too
    close = get_close_matches(name, known, n=3, cutoff=0.5)
    if near := list(dict.fromkeys([*map(brief, within[:3]), *close]))[:3]:
        hint = f"did you mean {' or '.join(near)}?"
    else:
        hint = f"try {', '.join(known[:30])}" if known else "the store has none yet"
    return BeliefwaxError(f"no {kind} is called `{name}`; {hint}")


def brief(name: str) -> str:
    """Fit for a message. A name may be as long as a record."""
    return shortened(name, 120)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _several(value: str | int | Iterable[str | int]) -> tuple[str, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):  # NumPy's integers are no `int`
        return (str(value),)
    return tuple(map(str, value))


@overload
def moment(name: str, value: date | str, of_day: time) -> datetime: ...
@overload
def moment(name: str, value: None, of_day: time) -> None: ...
def moment(name: str, value: date | str | None, of_day: time) -> datetime | None:
    """A plain date stands for its whole day, so each option takes the end that includes it."""
    if isinstance(value, str):
        with suppress(ValueError):
            return moment(name, date.fromisoformat(value), of_day)
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise BeliefwaxError(
                f"{_flag(name)}: `{brief(str(value))}` is not ISO 8601; "
                "write 2026-03-04 or 2026-03-04T12:00Z"
            ) from None
    if value is None:
        return None
    given = value if isinstance(value, datetime) else datetime.combine(value, of_day)
    try:
        return given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)
    except OverflowError:
        raise BeliefwaxError(f"{_flag(name)}: {given} is outside the years 1 to 9999") from None
