"""What agents remember: everyone's, one agent's, or one model with its history."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.query import Query
from beliefwax.analytics.report import Survey
from beliefwax.analytics.report.parts import Panel, Section, counts, label, table
from beliefwax.analytics.report.subjects.agents import open_loops
from beliefwax.analytics.results.memory import entity_names, items_of
from beliefwax.service.explorer.links import address
from beliefwax.service.explorer.views.escalations import filtered
from beliefwax.service.explorer.visit import Heading, Part, View, Visit

_LISTS = {
    "beliefs": ("Beliefs", "statement", "conviction", "band", "evidence"),
    "constraints": ("Constraints", "description", "type", "source"),
    "openLoops": ("Open loops", "description", "trigger", "priority"),
    "resolvedLoops": ("Resolved loops", "description", "resolution"),
    "relationships": ("Relationships", "type", "target"),
    "recentDialog": ("Recent exchanges", "time", "userIntent", "spirit"),
}


def entities(visit: Visit, agent: str | None) -> pl.DataFrame:
    query = Query({} if agent is None else {"agent": (agent,)})
    models = items_of(visit.ledgers, query, "model", type=pl.String, subtype=pl.String)
    return (
        models.select("agent", "entity", "type", "subtype", updated="time")
        .sort("updated", "agent", "entity", descending=[True, False, False], nulls_last=True)
        .collect()
    )


def parts(visit: Visit) -> Iterator[Part]:
    given = visit.given
    survey = visit.survey(**given)
    if len(given) == len(VIEW.takes):
        yield from _model(visit, survey, given["agent"], given["entity"])
        return
    models = entities(visit, given.get("agent"))
    models = models.filter(entity=given["entity"]) if "entity" in given else models
    facts = counts({"model": models.height, "agent": models["agent"].n_unique()})
    heading = Heading("Memory", "Each agent's model of each entity.", tuple(facts))
    yield filtered(heading, "memory", given)
    every = table("The latest to change first", models, *models.columns, most=12)
    yield Section("models", "Models", survey.command("query", "memories"), [every])
    columns = ("agent", "entity", "key", "description", "required")
    questions = table("What agents have yet to learn", survey.result("questions"), *columns)
    yield Section(
        "open", "Still open", survey.command("query", "loops"), [*open_loops(survey), questions]
    )
    if given:
        yield _history(survey, "agent", "entity")


def _model(visit: Visit, survey: Survey, agent: str, entity: str) -> Iterator[Part]:
    see = ((f"All that {label(agent)} remembers", address("memory", agent=agent)),)
    heading = Heading(f"What {label(agent)} remembers of {label(entity)}", see=see)
    yield heading
    if (model := survey.result("memories")).is_empty():
        known = entity_names(visit.now).filter(agent=agent).drop_nulls().collect()["entity"]
        raise visit.missing("entity", entity, known)
    yield heading._replace(
        lede=", ".join(map(label, filter(None, model.select("type", "subtype").row(0))))
    )
    query = Query({"agent": (agent,), "entity": (entity,)})
    attributes = items_of(visit.ledgers, query, "attribute").rename({"item": "key"}).collect()
    questions = survey.result("questions")
    panels = [
        table("Attributes", attributes, "key", "value", is_half=True),
        table("Still to learn", questions, "key", "description", "required", is_half=True),
        *(_listed(model, name, *rest) for name, rest in _LISTS.items()),
    ]
    yield Section("model", "The model", survey.command("query", "memories"), panels)
    yield _history(survey)


def _listed(model: pl.DataFrame, name: str, title: str, *columns: str) -> Panel:
    rows = model[name].explode().drop_nulls().struct.unnest()
    return table(title, rows, *columns, is_half=name not in ("beliefs", "recentDialog"))


def _history(survey: Survey, *about: str) -> Section:
    changes = survey.result("memory-history").reverse()
    columns = ("time", *about, "kind", "change", "text", "value", "record")
    panel = table("Every change, the latest first", changes, *columns, most=12)
    return Section("history", "History", survey.command("query", "memory-history"), [panel])


VIEW = View(
    parts,
    ("memory_changes",),
    ("agent", "entity"),
    "Nothing is remembered here yet. Post records to /v1/events/deltas, or make them with "
    "`beliefwax distill`.",
)
