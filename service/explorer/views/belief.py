"""One agent's belief about one place: its history, and the episodes behind it."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.pruned import heeding_the_cut
from beliefwax.analytics.query import Query, brief
from beliefwax.analytics.report import Survey, charts
from beliefwax.analytics.report.parts import Panel, Section, counts, label
from beliefwax.analytics.results.explain import EXPLAIN, totals
from beliefwax.analytics.results.opinion import overall
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.wording import counted, score
from beliefwax.service.errors import Refusal
from beliefwax.service.explorer.links import address
from beliefwax.service.explorer.views.places import scores
from beliefwax.service.explorer.visit import Heading, Part, View, Visit

_POINTS = 300


def parts(visit: Visit) -> Iterator[Part]:
    if len(visit.given) < len(VIEW.takes):
        raise BeliefwaxError("a belief needs an agent and a place; choose one under Places")
    agent, place = visit.given["agent"], visit.given["place"]
    heading = Heading(
        f"What {label(agent)} believes of {label(place)}",
        see=(
            (f"All about {label(place)}", address("places", place=place)),
            (f"All about {label(agent)}", address("agents", agent=agent)),
        ),
    )
    yield heading
    survey, query = visit.survey(), EXPLAIN.ask(visit.given)
    if (updates := _updates(survey, query)).is_empty():
        when = f" at {visit.moment}" if visit.moment else ""
        raise Refusal(404, f"`{brief(agent)}` had no episode about `{brief(place)}`{when}")
    last = updates.row(-1, named=True)
    facts = (score(last["overall"]), "overall"), *counts({"episode": last["episodes"]})
    yield heading._replace(facts=facts)
    yield Section("history", "History", "", [_history(survey, updates)])
    shares = heeding_the_cut(EXPLAIN).job(survey.ledgers, query).collect()
    command = survey.command("explain", agent, place)
    yield Section("why", "Why", command, [*_reasons(survey, shares)])


def _updates(survey: Survey, query: Query) -> pl.DataFrame:
    columns = ("episodes", "seen_tick", "seen_time", *survey.rules.places.dimensions)

    def own(rows: pl.LazyFrame) -> pl.LazyFrame:
        return query.matching(rows).select(*columns, overall(survey.rules))

    pruned = own(survey.ledgers.outliving("belief_updates")).collect()
    return pl.concat([pruned, survey.ledgers.gather("belief_updates", own)]).sort("episodes")


def _history(survey: Survey, updates: pl.DataFrame) -> Panel:
    clocks = {"tick": "seen_tick", "time": "seen_time"}
    moving = (
        name
        for name, column in clocks.items()
        if not updates[column].has_nulls() and updates[column].n_unique() > 1
    )
    clock, every = next(moving, "episode"), -(-updates.height // _POINTS)
    points = updates.reverse().gather_every(every).reverse()
    lines = points.unpivot(
        survey.dimensions,
        index=clocks.get(clock, "episodes"),
        variable_name="place",
        value_name="mean",
    ).rename({clocks.get(clock, "episodes"): "period"})
    note = "A score starts at 0, unless the rules say otherwise, and each episode pulls on it."
    note += f" This shows it once in {counted(every, 'episode')}." * (every > 1)
    view = charts.lines(lines, survey.dimensions, clock, shape="hv")
    return Panel("The scores after each episode", note, {"": view})


def _reasons(survey: Survey, shares: pl.DataFrame) -> Iterator[Panel]:
    # What is left of an initial value has no id, tags or channel.
    labelled = pl.nth(0).fill_null("(initial value)")
    clock = "time" if shares["tick"].count() < shares["time"].count() else "tick"
    words = ["words"] if shares["words"].count() else []
    yield scores(
        survey,
        "The episodes behind it, the largest share first",
        "Each episode's exact share of each score. A column sums to the score.",
        shares.select(
            labelled.alias("episode"), clock, "tags", "channel", *survey.dimensions, *words
        ),
        10,
    )
    for name in ("tag", "channel"):
        sums = totals(shares.drop("words").lazy(), name).collect()
        rows = sums.select(labelled, "episodes", *survey.dimensions)
        yield scores(survey, f"Where that comes from, by {name}", "", rows, 8)


VIEW = View(parts, ("belief_updates",), ("agent", "place"))
