"""The sections of the page. One with nothing to show is left out."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

import polars as pl

from beliefwax.analytics.report import charts
from beliefwax.analytics.report.survey import Survey
from beliefwax.schemas.wording import counted, shortened

_ROWS_SHOWN = 8
_GROUPS_SHOWN = 12
_MOST_DAYS = 90


class Panel(NamedTuple):
    title: str
    note: str
    views: dict[str, charts.Figure] = {}
    """A chart; with several, the reader picks one."""
    columns: dict[str, bool] = {}
    """A table's headings, each with whether it holds numbers."""
    rows: list[list[str]] = []
    is_half: bool = False


class Section(NamedTuple):
    id: str
    title: str
    command: str
    panels: list[Panel]


def sections(survey: Survey) -> list[Section]:
    every = (
        ("places", "Places", ("ranking",), _places),
        ("trends", "Trends", ("shifts",), _trends),
        ("spread", "Spread of opinion", ("places",), _spread),
        ("hearsay", "Hearsay", ("hearsay",), _hearsay),
        ("yield", "Escalations", ("yield", "--by", "week"), _escalations),
        ("scenes", "False beliefs", ("false-beliefs",), _false_beliefs),
        ("loops", "Open loops", ("loops",), _loops),
        ("competence", "Declining competence", ("competence",), _competence),
        ("health", "Unhealthy modules", ("health",), _health),
        ("quality", "Data quality", ("reasons",), _quality),
    )
    return [
        Section(id_, title, survey.command("query", *arguments), panels)
        for id_, title, arguments, build in every
        if (panels := [panel for panel in build(survey) if panel.views or panel.rows])
    ]


def _dimensions(survey: Survey) -> list[str]:
    return ["overall", *survey.rules.places.dimensions]


def _in_rank_order(survey: Survey, rows: pl.DataFrame) -> pl.DataFrame:
    return survey.shown.select("place").join(rows, on="place", maintain_order="left")


def _sampled(survey: Survey) -> str:
    if survey.sample is None:
        return ""
    return f" From a random {len(survey.sample):,} of the {survey.agents:,} agents."


def _places(survey: Survey) -> Iterator[Panel]:
    if shown := survey.shown.height:
        places = survey.result("ranking").height
        yield Panel(
            "The mean belief about each place, the best first",
            "Scores run from -1 to 1, and real ones are small, so colour is relative to each "
            "column's extreme. Red is the bad end."
            + (f" These are the best and worst {shown} of {places:,}." if shown < places else ""),
            {"": charts.heat_map(survey.shown, survey.rules.query.overall, _dimensions(survey))},
        )


def _trends(survey: Survey) -> Iterator[Panel]:
    trend, clock = survey.trend, survey.clock
    if trend is not None and clock is not None:
        drawn = survey.result("ranking").filter(pl.col("place").is_in(trend["place"].to_list()))
        order = drawn["place"].to_list()
        shifts = survey.shifts.filter(pl.col("place").is_in(order)).drop_nulls(clock)
        yield Panel(
            "Mean belief over time",
            "A belief settles only after some episodes, so an early slope is no news. A dotted "
            "line marks a lasting change in the episodes themselves." + _sampled(survey),
            {
                name: charts.trend_lines(
                    trend.filter(dimension=name),
                    order,
                    shifts.filter(dimension=name)[clock].to_list(),
                    clock,
                )
                for name in _dimensions(survey)
            },
        )


def _spread(survey: Survey) -> Iterator[Panel]:
    if survey.shown.height:
        opinion = _in_rank_order(survey, survey.result("places"))
        yield Panel(
            "How far agents agree",
            "A box holds the middle half of the agents, and its whiskers reach the middle 80%.",
            {name: charts.boxes(opinion.filter(dimension=name)) for name in _dimensions(survey)},
        )


def _hearsay(survey: Survey) -> Iterator[Panel]:
    shown = _in_rank_order(survey, survey.hearsay)
    if shown["hearsay_episodes"].sum():
        yield Panel(
            "What each overall score rests on",
            "First-hand is what agents lived through or saw. Hearsay is reports, rumours and "
            "protocol." + _sampled(survey),
            {"": charts.hearsay_bars(shown)},
        )


def _escalations(survey: Survey) -> Iterator[Panel]:
    period = "day" if survey.result("yield", by="day").height <= _MOST_DAYS else "week"
    team, rules = survey.result("yield").row(0, named=True), survey.rules.query
    if team["answered"] or team["missed"]:
        yield Panel(
            f"Answers and misses by {period}",
            f"The reward is {team['reward']:,.10g}: {team['no']:,} that changed the plan, less "
            f"{rules.alpha:g} for each of {counted(team['stamps'], 'rubber stamp')} and "
            f"{rules.beta:g} for each of {counted(team['missed'], 'miss', 'misses')}.",
            {"": charts.yield_bars(survey.result("yield", by=period), period)},
        )
    for group in ("kind", "engineer") if team["answered"] else ():
        counts = survey.result("yield", by=group).drop_nulls("share")
        shown = counts.sort("share_high", group).head(_GROUPS_SHOWN).sort("share", descending=True)
        more = (
            f" The lowest {shown.height} of {counts.height:,}."
            if counts.height > shown.height
            else ""
        )
        yield Panel(
            f"Answers that changed the plan, by {group}",
            f"With 95% intervals.{more}",
            {"": charts.intervals(shown, group)},
            is_half=True,
        )
    yield _table("The commonest noes", survey.result("no-answers"), "answer", "times", is_half=True)
    yield _table(
        "Still open, the oldest first",
        survey.result("open-escalations"),
        "time",
        "engineer",
        "question",
        is_half=True,
    )
    yield _table(
        "The latest misses",
        survey.result("misses").reverse(),
        "time",
        "engineer",
        "repo",
        "cause",
        "correction",
    )


def _false_beliefs(survey: Survey) -> Iterator[Panel]:
    wrong = survey.result("false-beliefs").sort("closed", maintain_order=True)
    wrong = wrong.with_columns(pl.col("holds", "truth").fill_null("(empty)"))
    columns = ("room", "subject", "container", "holds", "truth")
    yield _table("Who is wrong about what a container holds, open rooms first", wrong, *columns)


def _loops(survey: Survey) -> Iterator[Panel]:
    loops = survey.result("loops").sort("time", nulls_last=True, maintain_order=True)
    columns = ("time", "agent", "entity", "description", "priority")
    yield _table("What agents still mean to follow up, the oldest first", loops, *columns)


def _competence(survey: Survey) -> Iterator[Panel]:
    columns = ("agent", "capability", "score", "slope", "outcomes")
    yield _table(
        "Outcomes that are falling by more than chance would give", survey.declining, *columns
    )


def _health(survey: Survey) -> Iterator[Panel]:
    signals = ("heartbeat", "errors", "latency", "dependencies")
    columns = ("agent", "module", "status", "score", *signals)
    yield _table("Health and its four signals, from 0 (bad) to 1", survey.unhealthy, *columns)


def _quality(survey: Survey) -> Iterator[Panel]:
    outcomes = ("read", "applied", "ignored", "duplicates", "dead_letters")
    yield _table(
        "How each record ended",
        survey.result("status").filter(pl.col("read") > 0),
        "stream",
        *outcomes,
    )
    yield _table(
        "Why records were ignored or refused",
        survey.result("reasons"),
        "stream",
        "outcome",
        "reason",
        "records",
    )


def _table(title: str, frame: pl.DataFrame, *columns: str, is_half: bool = False) -> Panel:
    shown = frame.head(_ROWS_SHOWN).select(columns)
    return Panel(
        title,
        f"{shown.height} of {frame.height:,}." if frame.height > shown.height else "",
        columns={name.replace("_", " "): kind.is_numeric() for name, kind in shown.schema.items()},
        rows=[[_cell(value) for value in row] for row in shown.iter_rows()],
        is_half=is_half,
    )


def _cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.3f}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M}"
    return shortened(str(value), 200)
