"""The self model: modules, skills, and how fresh each agent's view of itself is."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.report import Survey, charts
from beliefwax.analytics.report.parts import Panel, Section, counts, table
from beliefwax.schemas.wording import counted
from beliefwax.service.explorer.views.escalations import filtered
from beliefwax.service.explorer.visit import Heading, Part, View, Visit

_LINES, _POINTS = 8, 200


def parts(visit: Visit) -> Iterator[Part]:
    survey = visit.survey(**visit.given)
    facts = counts(
        {
            "module": survey.result("health").height,
            "unhealthy module": survey.unhealthy.height,
            "declining skill": survey.declining.height,
        }
    )
    lede = "Which modules are unhealthy, and who is getting worse at what."
    yield filtered(Heading("Health", lede, tuple(facts)), "health", visit.given)
    modules, skills, domains = panels(survey)
    yield Section("modules", "Modules", survey.command("query", "health"), [modules])
    history = [*_competence_over_time(visit)] if visit.given else []
    yield Section("skills", "Competence", survey.command("query", "competence"), [skills, *history])
    yield Section("freshness", "Freshness", survey.command("query", "freshness"), [domains])


def panels(survey: Survey) -> list[Panel]:
    modules = survey.result("health").sort("score", "agent", "module")
    skills = survey.result("competence").sort(pl.col("trend") != "declining", "score", "agent")
    overdue = pl.col("age_seconds") / pl.col("threshold_seconds")
    domains = survey.result("freshness").sort(-overdue, "agent", "domain")
    at = f" At {modules['at'][0]:%Y-%m-%d %H:%M:%S} UTC." if modules.height else ""
    return [
        table(
            "Modules, the least healthy first",
            modules,
            *("agent", "module", "status", "score"),
            *("heartbeat", "errors", "latency", "dependencies"),
            note=f"The score and its four signals run from 0 (bad) to 1.{at}",
        ),
        table(
            "Skills, the declining and the weakest first",
            skills,
            *("agent", "capability", "trend", "score", "slope", "outcomes"),
        ),
        table(
            "Domains, the stalest first",
            domains.with_columns(pl.col("age_seconds").round().cast(pl.Int64)),
            *("agent", "domain", "staleness", "age_seconds", "refreshed"),
        ),
    ]


def _competence_over_time(visit: Visit) -> Iterator[Panel]:
    rows = visit.ledgers.whole("vital_updates").filter(agent=visit.given["agent"])
    rows = rows.drop_nulls(["outcome", "score", "outcomes"])
    if visit.moment is not None and visit.moment.clock == "as_of":
        rows = rows.filter(pl.col("time") <= visit.moment.at)
    every = (pl.max("outcomes") - 1) // _POINTS + 1
    points = rows.filter((pl.col("outcomes") - 1) % every == 0).sort("seq")
    trend = points.select(place="name", period="outcomes", mean="score").collect()
    if trend.height > 1:
        latest = trend.group_by("place").agg(pl.last("mean")).sort("mean", "place")
        shown = latest["place"].head(_LINES).reverse().to_list()
        note = f"The weakest {_LINES} of {counted(latest.height, 'skill')}."
        yield Panel(
            "Each skill's score as its outcomes came in",
            note * (latest.height > _LINES),
            {"": charts.lines(trend.filter(pl.col("place").is_in(shown)), shown, "outcome")},
        )


VIEW = View(
    parts,
    ("vital_updates",),
    ("agent",),
    "No vitals have been reported here yet. Post them to /v1/events/vitals.",
)
