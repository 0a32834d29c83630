"""All places, their trends, and one place."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from beliefwax.analytics.report import Survey, charts
from beliefwax.analytics.report.parts import Panel, Section, counts, first_of, label, listed, table
from beliefwax.analytics.report.subjects import opinion, places, trends
from beliefwax.analytics.results.opinion import group_of, overall
from beliefwax.analytics.results.places import latest_beliefs
from beliefwax.schemas.wording import score
from beliefwax.service.explorer.visit import Heading, Part, View, Visit

BELIEFS = ("belief_updates",)
NO_EPISODES = "No episode has shaped a belief yet. Post some to /v1/events/episodes."
_PLACES_A_PAGE = 25


def parts(visit: Visit) -> Iterator[Part]:
    if "place" in visit.given:
        yield from _place(visit, visit.given["place"])
        return
    yield Heading("Places", "What agents believe of each place, and what its record bears out.")
    survey = visit.survey()
    if (ranking := survey.result("ranking")).height:
        beliefs = first_of(ranking, partial(places.beliefs_panel, survey), _PLACES_A_PAGE)
        yield Section("beliefs", "Beliefs", survey.command("query", "ranking"), [beliefs])
    if ranking.height and (standings := survey.standings).height:
        records = first_of(standings, partial(places.records_panel, standings), _PLACES_A_PAGE)
        command = survey.command("query", "track-record")
        yield Section("records", "Track records", command, [records])


def _trends(visit: Visit) -> Iterator[Part]:
    yield Heading("Trends", "When places changed, how far agents agree, and what is only hearsay.")
    survey = visit.survey()
    if survey.result("ranking").height:
        for subject in (trends, opinion):
            yield from subject.findings(survey)
            yield from subject.sections(survey)


def _place(visit: Visit, name: str) -> Iterator[Part]:
    rules = visit.now.rules
    place = group_of(rules).get(name, name)
    members = rules.query.groups.get(place, (place,))
    lede = f"The rules count {listed(list(members))} as one place." * (members != (place,))
    yield Heading(label(place), lede)
    survey = visit.about("belief_updates", "place", members).survey(place=place)
    held = survey.ledgers.present(latest_beliefs(survey.ledgers))
    beliefs = held.with_columns(overall(rules)).sort("overall", "agent", "place").collect()
    if beliefs.is_empty():
        known = visit.now.names_in(latest_beliefs(visit.now), "place").collect().to_series()
        raise visit.missing("place", name, known)

    spread = _by_dimension(survey, "places")
    mean = spread.row(0, named=True)
    sizes = counts({"agent": mean["agents"], "episode": int(beliefs["episodes"].sum())})
    yield Heading(label(place), lede, ((score(mean["mean"]), "mean belief"), *sizes))
    names = ("agent",) if members == (place,) else ("agent", "place")
    rows = beliefs.select(*names, *survey.dimensions, "episodes")
    note = "Choose one to see the episodes behind its belief."
    yield Section(
        "agents",
        "Who believes what",
        survey.command("query", "beliefs"),
        [scores(survey, "The agents who like it least", note, rows, 8)],
    )
    clock = survey.timeline.clock
    shifts = table(
        "Shifts, the largest first", survey.shifts, "dimension", clock, "before", "after"
    )
    history = [trends.history(survey, place), shifts]
    yield Section("history", "History", survey.command("query", "shifts"), history)
    agreement = Panel(
        "How far agents agree",
        "A box holds the middle half of the agents, and its whiskers reach the middle 80%.",
        {"": charts.boxes(spread, rules.weights(), "dimension")},
    )
    panels = [agreement, *_record(survey)]
    yield Section("opinion", "Opinion and record", survey.command("query", "places"), panels)
    if (heard := _by_dimension(survey, "hearsay"))["hearsay_episodes"].sum():
        sources = Panel(
            "What each mean score rests on",
            "First-hand is what agents lived through or saw. Hearsay is reports, rumours and "
            "protocol.",
            {"": charts.split_bars(heard, "dimension")},
        )
        yield Section("hearsay", "Hearsay", survey.command("query", "hearsay"), [sources])


def _record(survey: Survey) -> Iterator[Panel]:
    if (record := _by_dimension(survey, "track-record")).height:
        yield Panel(
            "Its track record",
            "The mean value towards which an episode pulls a score. Unlike a belief, it does not "
            "grow with visits. The line marks 0.",
            {"": charts.means(record)},
        )


def _by_dimension(survey: Survey, result: str) -> pl.DataFrame:
    order = pl.DataFrame({"dimension": survey.dimensions})
    return order.join(survey.result(result), on="dimension", maintain_order="left")


def scores(survey: Survey, title: str, note: str, rows: pl.DataFrame, most: int) -> Panel:
    """A heat map in pages, whose colours mean the same in every column and on every page."""
    largest = pl.max_horizontal(pl.col(survey.dimensions).abs().max())
    extremes = rows.select(largest.alias(name) for name in survey.dimensions)
    weights = survey.rules.weights()
    return first_of(
        rows, lambda some: Panel(title, note, {"": charts.heat_map(some, extremes, weights)}), most
    )


VIEW = View(parts, BELIEFS, ("place",), NO_EPISODES)
TRENDS = View(_trends, BELIEFS, empty=NO_EPISODES)
