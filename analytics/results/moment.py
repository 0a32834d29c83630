"""The moment at which vitals are judged, and the vitals that are dated in the future.

An agent's clock may be wrong, and a model has none to check it against. So this is settled when
reading: a vital that is dated in the future keeps its values, and has no time until its time comes.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from weakref import WeakSet

import polars as pl

from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query
from beliefwax.analytics.results.quality import PROGRESS
from beliefwax.analytics.warnings import log
from beliefwax.connectors.store.locks import is_running
from beliefwax.schemas.events import EPOCH
from beliefwax.schemas.wording import counted

THING = ("agent", "domain", "name")

NEVER = datetime.max.replace(tzinfo=UTC)
_FEW = 2  # so many wrong times are a slip; more are the agent's clock
_warned: WeakSet[Ledgers] = WeakSet()


def _last_readings(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Values follow the log's order, but a late event makes nothing older."""
    latest = pl.col("score", "value", "nominal", "seq").max_by("seq")
    return rows.group_by(THING).agg(latest, pl.col("time").max())


READINGS = Aggregate("vitals", "vital_updates", _last_readings)


@dataclass(frozen=True)
class Moment:
    ledgers: Ledgers
    query: Query
    at: datetime
    horizon: datetime
    """A later time is in the future."""

    def reduced(self, aggregate: Aggregate) -> pl.LazyFrame:
        """For the agents asked for. `time` is null where it is in the future."""
        if self.query.as_of is None:
            rows = self._dated(self.ledgers.present(cached(self.ledgers, aggregate)))
        elif self.ahead().is_empty():
            slices = self.query.slices(self.ledgers, aggregate.ledger, "agent")
            return aggregate.over(slices).lazy()
        else:  # `seen_time` has gone into the future too, so the prefix is found anew
            seq, time = pl.col("seq"), pl.col("time")
            end = seq.filter(time > self.at).min()
            last = seq.filter(time.is_not_null() & (end.is_null() | (seq < end))).max()
            rows = self._dated(self.ledgers.whole(aggregate.ledger))
            rows = rows.filter(seq <= last.over("agent"))
        return aggregate.reduce(self.query.matching(rows, "agent"))

    def ahead(self) -> pl.DataFrame:
        """By agent, how many vitals are dated in the future, and the first one's time."""
        return (
            self.query.matching(_readings(self.ledgers), "agent")
            .filter(pl.col("time") > self.horizon)
            .group_by("agent")
            .agg(pl.col("time").min_by("seq"), vitals=pl.len())
            .sort("agent")
            .collect()
        )

    def _dated(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.with_columns(pl.when(pl.col("time") <= self.horizon).then("time"))


def moment_of(ledgers: Ledgers, query: Query) -> Moment:
    """`as_of`, else the present while a flow runs, else the newest vital's time."""
    if is_running(ledgers.folder):
        moment = live_moment(ledgers, query.as_of or datetime.now(UTC))
    else:
        horizon = _horizon(ledgers, query.as_of)
        if _is_simulated(ledgers, horizon):
            horizon = NEVER
        times = _readings(ledgers).select("time").filter(pl.col("time") <= horizon)
        at = query.as_of or times.max().collect().item() or EPOCH
        moment = Moment(ledgers, query, at.astimezone(UTC), horizon)
    moment = replace(moment, query=query)
    if ledgers not in _warned and (ahead := moment.ahead()).height:
        _warned.add(ledgers)
        log.warning(
            "Dated in the future, and so no sign of life: %s, such as one of %s dated %s. "
            "Check that agent's clock, and the unit of its times.",
            counted(int(ahead["vitals"].sum()), "vital"),
            ahead["agent"][0],
            f"{ahead['time'][0]:%Y-%m-%d %H:%M:%S}",
        )
    return moment


def live_moment(ledgers: Ledgers, at: datetime) -> Moment:
    return Moment(ledgers, Query(), at, _horizon(ledgers, max(at, datetime.now(UTC))))


def cached(ledgers: Ledgers, aggregate: Aggregate) -> Aggregate:
    """The aggregate as it is saved. Rows in the future stay whole, and displace no others."""

    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        is_ahead = pl.col("time") > _horizon(ledgers)
        reduced = aggregate.reduce(rows.filter(~is_ahead))
        return pl.concat([reduced, rows.filter(is_ahead).select(reduced.collect_schema().names())])

    return Aggregate(f"dated-{aggregate.name}", aggregate.ledger, reduce)


def _readings(ledgers: Ledgers) -> pl.LazyFrame:
    return ledgers.present(cached(ledgers, READINGS))


def _horizon(ledgers: Ledgers, known: datetime | None = None) -> datetime:
    """From when the store last read vitals, so that the results of one at rest never change."""
    reads = ledgers.present(PROGRESS).filter(pl.col("stream") == "vitals", pl.col("records") > 0)
    read: datetime = reads.select(pl.col("time").max()).collect().item() or datetime.now(UTC)
    slack = timedelta(seconds=ledgers.rules.query.health.ahead_seconds)
    return min(max(read, known or read).astimezone(UTC), NEVER - slack) + slack


def _is_simulated(ledgers: Ledgers, horizon: datetime) -> bool:
    """Where most agents live in the future, it is the store's clock that is not theirs."""
    is_ahead = pl.col("time") > horizon
    stays = is_ahead.max_by("seq") & ((is_ahead.sum() > _FEW) | is_ahead.all())
    agents = _readings(ledgers).group_by("agent").agg(stays)
    return bool(agents.select(pl.col("time").mean() > 0.5).collect().item())
