"""The frames behind a report, all from one view of the store."""

import shlex
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from beliefwax.analytics.catalog import RESULTS
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query
from beliefwax.analytics.results import places, scenes, shares, trends
from beliefwax.analytics.results.opinion import overall, place_or_group

_HISTORY_ROWS = 1_000_000
_TREND_POINTS = 100
_PLACES_SHOWN = 20
_LINES_SHOWN = 8
_FALSE_BELIEFS_SHOWN = 8


class Survey:
    """Each frame is computed when first asked for, and kept."""

    def __init__(self, ledgers: Ledgers) -> None:
        self.rules = ledgers.rules
        self.path = ledgers.folder.path
        self.ledgers = ledgers
        self._results: dict[tuple[Any, ...], pl.DataFrame] = {}

    def result(self, name: str, **options: str) -> pl.DataFrame:
        key = (name, *options.items())
        if key not in self._results:
            result = RESULTS[name]
            self._results[key] = result.job(self.ledgers, result.ask(options)).collect()
        return self._results[key]

    def command(self, *arguments: str) -> str:
        """A command about this store, fit to paste into a shell."""
        store = () if self.path == Path("out") else ("--store", str(self.path))
        return shlex.join(("beliefwax", *arguments, *store))

    def keenest_critic(self, place: str) -> tuple[str, str]:
        """The agent and place of the lowest belief about a place or group."""
        held = self._beliefs.filter(place_or_group(self.rules) == place)
        agent, member = held.sort(overall(self.rules), "agent", "place").row(0)[:2]
        return agent, member

    @cached_property
    def _beliefs(self) -> pl.DataFrame:
        return self.ledgers.present(places.latest_beliefs(self.ledgers)).collect()

    @cached_property
    def agents(self) -> int:
        return self._beliefs["agent"].n_unique()

    @cached_property
    def shown(self) -> pl.DataFrame:
        """The ranking; of a long one, both ends."""
        return _ends(self.result("ranking"), _PLACES_SHOWN)

    @cached_property
    def sample(self) -> pl.Series | None:
        """Where history is long, the agents whose whole histories stand in for it."""
        if self._beliefs["episodes"].sum() <= _HISTORY_ROWS:
            return None
        episodes = pl.col("episodes")
        return (
            self._beliefs.group_by("agent")
            .agg(episodes.sum())
            .sort(pl.col("agent").hash())
            .filter(episodes.cum_sum() - episodes < _HISTORY_ROWS)["agent"]
        )

    @cached_property
    def _history(self) -> pl.DataFrame:
        query = Query({} if self.sample is None else {"agent": tuple(self.sample)})
        unused = ("episode_id", "tags", "weight", "role", "source", "partition", "offset")
        return places.history(self.ledgers, query).drop(unused).collect()

    @cached_property
    def _added(self) -> pl.DataFrame:
        return shares.addends(self._history.lazy(), self.rules).collect()

    @cached_property
    def hearsay(self) -> pl.DataFrame:
        query = Query({"dimension": ("overall",)})
        return shares.hearsay(self._added.lazy(), self.rules, query).collect()

    @cached_property
    def shifts(self) -> pl.DataFrame:
        return self.result("shifts").filter(~pl.col("shared"))

    @cached_property
    def clock(self) -> str | None:
        """`tick` or `time`, whichever every update has and which moves."""
        for unit in ("tick", "time"):
            seen = self._history[f"seen_{unit}"]
            if not seen.has_nulls() and seen.min() != seen.max():
                return unit
        return None

    @cached_property
    def trend(self) -> pl.DataFrame | None:
        """Opinion by `period`, of the places that shifted and then of the best and the worst."""
        if self.clock is None:
            return None
        ends = _ends(self.shown, _LINES_SHOWN)["place"]
        chosen = list(dict.fromkeys([*self.shifts["place"], *ends]))[:_LINES_SHOWN]
        seen = pl.col(f"seen_{self.clock}")
        number = seen.cast(pl.Int64)
        span = self._history.select(number.max() - number.min()).item()
        period = trends.rounded_up(number, trends.round_step(span, _TREND_POINTS))
        period = period.clip(None, number.max()).cast(self._history.schema[f"seen_{self.clock}"])
        updates = self._history.lazy().filter(place_or_group(self.rules).is_in(chosen))
        return trends.over_time(
            updates, period, self.rules, Query(), lambda score: pl.struct(mean=score.mean())
        ).collect()

    @cached_property
    def false_beliefs(self) -> tuple[pl.DataFrame, int]:
        """The first few, and how many there are: all of them might not fit in memory."""
        return scenes.first_false_beliefs(self.ledgers, _FALSE_BELIEFS_SHOWN)

    @cached_property
    def declining(self) -> pl.DataFrame:
        return self.result("competence").filter(trend="declining").sort("slope", "agent")

    @cached_property
    def unhealthy(self) -> pl.DataFrame:
        return self.result("health").filter(pl.col("status") != "OK").sort("score", "agent")


def _ends(rows: pl.DataFrame, most: int) -> pl.DataFrame:
    return rows if rows.height <= most else pl.concat([rows.head(most // 2), rows.tail(most // 2)])
