"""How places changed over time."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import polars as pl

from beliefwax.analytics.report import charts
from beliefwax.analytics.report.parts import (
    MOST_OF_A_KIND,
    Finding,
    Panel,
    Section,
    label,
    listed,
    table,
)
from beliefwax.analytics.report.subjects.adjectives import adjective
from beliefwax.analytics.report.survey import Survey, ends_and
from beliefwax.analytics.results.pulls import ALL_PLACES
from beliefwax.schemas.wording import counted, score

_LINES_SHOWN = 8
_POINTS = 50
_LEVELS_TOLD = 5


class _Story(NamedTuple):
    """A place's shifts in the dimension that moved most, in order."""

    place: str
    dimension: str
    onsets: list[datetime | int]
    levels: list[float]
    """Before the first shift, and after each."""


def _stories(survey: Survey) -> tuple[list[_Story], list[str]]:
    """That of all places and a few places' own, and the other places that have one."""
    shifts, is_common = survey.shifts, pl.col("place") == ALL_PLACES
    largest = shifts.filter(is_common | ~pl.col("shared"))
    largest = largest.sort(~is_common, pl.col("dimension") == "overall", maintain_order=True)
    largest = largest.unique("place", keep="first", maintain_order=True)
    told = MOST_OF_A_KIND + (ALL_PLACES in largest["place"])
    stories = [
        _story(survey, *row) for row in largest.head(told).select("place", "dimension").rows()
    ]
    return stories, largest["place"][told:].to_list()


def _story(survey: Survey, place: str, dimension: str) -> _Story:
    """With no shift, it has no levels."""
    own = survey.shifts.filter(place=place, dimension=dimension).sort(survey.timeline.clock)
    onsets = own[survey.timeline.clock].to_list()
    return _Story(place, dimension, onsets, [*own["before"].head(1), *own["after"]])


def findings(survey: Survey) -> Iterator[Finding]:
    stories, others = _stories(survey)
    for story in stories:
        tone, happened = _what_happened(survey, story)
        subject, detail = label(story.place), _levels(survey, story)
        command = survey.command("query", "shifts", "--place", story.place)
        if story.place == ALL_PLACES:
            sharing = survey.shifts.filter("shared", pl.col("place") != ALL_PLACES)["place"]
            subject, command = "Most places", survey.command("query", "shifts")
            detail += " This is a change that all places share, taken together."
            if sharing.len():
                detail += f" It shows at {counted(sharing.n_unique(), 'place')} taken alone."
        if others and story is stories[-1]:
            detail += f" {counted(len(others), 'more place has', 'more places have')} shifted."
        named = () if story.place == ALL_PLACES else (story.place,)
        yield Finding("trends", tone, f"{subject} {happened}", detail, command, places=named)


def _what_happened(survey: Survey, story: _Story) -> tuple[Literal["bad", "good", "plain"], str]:
    """A place that has come most of the way back had a spell. Any other has changed."""
    _, dimension, onsets, levels = story
    moves = [level - levels[0] for level in levels]
    peak = max(range(len(moves)), key=lambda at: abs(moves[at]))
    is_over = abs(moves[-1]) < abs(moves[peak]) / 2
    start = end = peak if is_over else len(levels) - 1
    change, level = moves[start], levels[start]
    while moves[start - 1] / change > 0.5:
        start -= 1
    is_good = change * (survey.rules.weights().get(dimension) or 1) > 0
    word = adjective(dimension, level, change) if abs(change) > abs(levels[0]) else None
    aspect = "overall" if dimension == "overall" else f"in {dimension}"
    since = _when(survey, onsets[start - 1])
    if is_over:
        while moves[end + 1] / change > 0.5:
            end += 1
        spell = f"a {word} spell" if word else f"a {'good' if is_good else 'bad'} spell {aspect}"
        return "plain", f"had {spell} from {since} to {_when(survey, onsets[end])}"
    verb = f"turned {word}" if word else f"got {'better' if is_good else 'worse'} {aspect}"
    return "good" if is_good else "bad", f"{verb} around {since}"


def _levels(survey: Survey, story: _Story) -> str:
    later = [
        f"{score(level)} from {_when(survey, onset)}"
        for onset, level in zip(story.onsets, story.levels[1:], strict=True)
    ]
    if len(later) > _LEVELS_TOLD:
        later = [f"after {len(later) - 1} more shifts {later[-1]}"]
    return (
        f"An episode's mean pull on {story.dimension} was {score(story.levels[0])} at first, then "
        f"{', then '.join(later)} on."
    )


def _when(survey: Survey, moment: datetime | int) -> str:
    if isinstance(moment, int):
        return f"tick {moment:,}"
    span = survey.timeline.bins.select(pl.col("time").max() - pl.col("time").min()).item()
    return f"{moment:%Y-%m-%d}" if span > timedelta(days=30) else f"{moment:%Y-%m-%d %H:%M} UTC"


def sections(survey: Survey) -> Iterator[Section]:
    stories, others = _stories(survey)
    line, shifts = survey.timeline, survey.shifts
    note = "Those that most places share are listed once."
    if others:
        note += f" Not charted above: {listed(others)}."
    listing = shifts.filter((pl.col("place") == ALL_PLACES) | ~pl.col("shared"))
    columns = ("place", "dimension", line.clock, "before", "after")
    panels = [
        *(_pulls(survey, story, is_half=len(stories) > 1) for story in stories),
        table("Shifts, the largest first", listing, *columns, note=note, most=12),
        *_beliefs(survey, [story.place for story in stories]),
    ]
    yield Section("trends", "Trends", survey.command("query", "shifts"), panels)


def history(survey: Survey, place: str) -> Panel:
    """One place's pulls over time in each dimension, those that shifted first."""
    own = survey.timeline.bins.filter(place=place)
    shifted = survey.shifts.filter(pl.col("dimension") != "overall", place=place)["dimension"]
    panels = {
        name: _pulls(survey, _story(survey, place, name), is_half=False)
        for name in dict.fromkeys([*shifted, *survey.dimensions])
        if own[f"n.{name}"].sum()
    }
    note = next((panel.note for panel in panels.values()), "")
    return Panel("Over time", note, {name: panel.views[""] for name, panel in panels.items()})


def _pulls(survey: Survey, story: _Story, *, is_half: bool) -> Panel:
    clock, bins, left_out = survey.timeline
    n, total = pl.col(f"n.{story.dimension}"), pl.col(f"sum.{story.dimension}")
    bins = bins.filter(n > 0)
    if story.place == ALL_PLACES:  # as in the test, each place counts against its own mean
        offset = (total.sum() / n.sum()).over("place") - total.sum() / n.sum()
        bins = bins.with_columns(total - n * offset)
        bins = bins.group_by("bin").agg(pl.col(clock).min(), n.sum(), total.sum()).sort("bin")
    else:
        bins = bins.filter(place=story.place)
    means = (
        bins.group_by(_point=(n.cum_sum() - n) * _POINTS // n.sum())
        .agg(pl.col(clock).min(), mean=total.sum() / n.sum(), episodes=n.sum().cast(pl.Int64))
        .sort("_point")
    )
    moments = [bins[clock][0], *story.onsets, bins[clock][-1]]
    levels = story.levels or [bins.select(total.sum() / n.sum()).item()]
    steps = list(zip(moments, [*levels, levels[-1]], strict=True))
    each = counted(round(means["episodes"].sum() / means.height), "episode")
    return Panel(
        f"{'All places' if story.place == ALL_PLACES else label(story.place)}: {story.dimension}",
        f"A dot is the mean pull of about {each}, and the line steps at each shift."
        + f" This leaves out {counted(left_out, 'episode')} with no {clock}." * bool(left_out),
        {"": charts.levels(means, steps, clock)},
        is_half,
    )


def _beliefs(survey: Survey, shifted: list[str]) -> Iterator[Panel]:
    ranking = survey.result("ranking")
    shifted = [place for place in shifted if place in ranking["place"]]
    room = _LINES_SHOWN - len(shifted) * (ranking.height > _LINES_SHOWN)
    shown, note = ends_and(ranking, shifted, room)
    trend = survey.trend(shown["place"].to_list())
    if trend.height and trend["period"].n_unique() > 1:
        order, clock = shown["place"].to_list(), survey.timeline.clock
        if survey.timeline.left_out:
            untimed = counted(survey.timeline.left_out, "episode has", "episodes have")
            note += f" {untimed} no {clock}; a belief shows from its first episode that has one."
        yield Panel(
            "Mean belief over time",
            f"A belief settles only after some episodes, so an early slope is no news.{note}",
            {
                name: charts.lines(trend.filter(dimension=name), order, clock)
                for name in survey.dimensions
            },
        )
