"""The frames behind a report, all from one view of the store."""

import shlex
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import polars as pl

from beliefwax.analytics.catalog import RESULTS
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query
from beliefwax.analytics.report.standings import standings
from beliefwax.analytics.results import places, pulls, scenes, shifts, track_record, trends
from beliefwax.analytics.results.opinion import dimensions_of, overall, place_or_group
from beliefwax.analytics.results.timeline import Timeline, timeline
from beliefwax.schemas.wording import printable

_TREND_POINTS = 100
_PLACES_SHOWN = 20
_FALSE_BELIEFS_SHOWN = 8
_OF_PLACES = ("ranking", "places", "hearsay", "track-record")

Frames = dict[tuple[Any, ...], Any]
_T = TypeVar("_T")


class Survey:
    """Each frame is computed when first asked for, and kept.

    Surveys of the same belief updates may share `of_places`: frames that are small but slow.
    """

    def __init__(
        self, ledgers: Ledgers, rules_file: Path | None = None, of_places: Frames | None = None
    ) -> None:
        self.ledgers = ledgers
        self.rules = ledgers.rules
        self.path = ledgers.folder.path
        self.dimensions = list(self.rules.places.dimensions)
        if len(self.dimensions) > 1:  # else it would say everything twice
            self.dimensions.insert(0, "overall")
        self._options = [] if self.path == Path("out") else ["--store", str(self.path)]
        self._rules_option = [] if rules_file is None else ["--rules", str(rules_file)]
        self._frames: Frames = {}
        self._of_places = self._frames if of_places is None else of_places

    def result(self, name: str, **options: str) -> pl.DataFrame:
        result, key = RESULTS[name], (name, *options.items())
        return self._once(key, lambda: result.job(self.ledgers, result.ask(options)).collect())

    def _once(self, key: tuple[Any, ...], compute: Callable[[], _T]) -> _T:
        kept = self._of_places if key[0] in _OF_PLACES else self._frames
        if key not in kept:
            kept[key] = compute()
        return cast(_T, kept[key])

    def command(self, name: str, *arguments: str) -> str:
        """A command about this store, under these rules, fit to paste into a shell."""
        options = self._options + self._rules_option * (name in ("query", "explain", "sql"))
        words = [*arguments, *options]
        if name == "explain" and any(each.startswith("-") for each in arguments[:2]):
            words = [*arguments[2:], *options, "--", *arguments[:2]]
        return " ".join(map(_quoted, ("beliefwax", name, *words)))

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

    @property
    def _track_records(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        return self._once(("track-record", "with standings"), self._record_and_standings)

    def _record_and_standings(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Both at once, so that the sums of each belief need not be kept."""
        sums = track_record.sums(self.ledgers, Query())
        self.ledgers.release(track_record.pull_sums(self.ledgers))
        record = track_record.by_place(sums, self.rules, dimensions_of(self.rules)).collect()
        return record, standings(record, sums, self.rules)

    @property
    def record(self) -> pl.DataFrame:
        return self._track_records[0]

    @cached_property
    def standings(self) -> pl.DataFrame:
        """With each place's `rank` in belief."""
        ranks = self.result("ranking").select("place", "rank")
        return self._track_records[1].join(ranks, on="place", maintain_order="left")

    @cached_property
    def timeline(self) -> Timeline:
        return timeline(pulls.updates(self.ledgers, Query()), self.rules)

    @cached_property
    def shifts(self) -> pl.DataFrame:
        rows = shifts.shifts(self.timeline, self.rules)
        return rows.filter(pl.col("dimension").is_in(self.dimensions))

    @cached_property
    def hearsay(self) -> pl.DataFrame:
        return self.result("hearsay", dimension="overall")

    @cached_property
    def rumoured(self) -> pl.DataFrame:
        """The places at which hearsay outweighs and contradicts what agents met."""
        heard = pl.col("hearsay").abs()
        return self.hearsay.filter("contradicts", heard > pl.col("first_hand").abs()).sort(-heard)

    def trend(self, chosen: list[str]) -> pl.DataFrame:
        """The mean belief about these places, by `period` of the timeline's clock."""
        history = places.history(self.ledgers, Query({"place": tuple(chosen)}))
        return trends.mean_trend(history, self.rules, self.timeline.clock, _TREND_POINTS)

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


def ends_and(
    rows: pl.DataFrame, named: Collection[str] = (), most: int = _PLACES_SHOWN
) -> tuple[pl.DataFrame, str]:
    """Both ends of a long list of places and those that are named, with a note that says so."""
    if rows.height <= most:
        return rows, ""
    index, is_named = pl.int_range(pl.len()), pl.col("place").is_in(list(named))
    shown = rows.filter((index < most // 2) | (index >= rows.height - most // 2) | is_named)
    also = ", and those that a finding is about" if shown.height > most // 2 * 2 else ""
    return shown, f" These are {shown.height} of {rows.height:,} places: both ends{also}."


def _quoted(word: str) -> str:
    """What cannot be printed is spelt in bytes, which bash and zsh read inside $'...'."""
    if printable(word) == word:
        return shlex.quote(word)
    return "$'" + repr(word.encode())[2:-1].replace(r"\'", "'").replace("'", r"\x27") + "'"
