"""All agents that hold beliefs, and one agent."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.report.parts import Section, counts, label, table
from beliefwax.analytics.results.memory import entity_names
from beliefwax.analytics.results.opinion import overall
from beliefwax.analytics.results.places import latest_beliefs
from beliefwax.service.explorer.links import address
from beliefwax.service.explorer.views import health, memory
from beliefwax.service.explorer.views.places import NO_EPISODES, scores
from beliefwax.service.explorer.visit import Heading, Part, View, Visit

_A_PAGE = 20


def parts(visit: Visit) -> Iterator[Part]:
    if "agent" in visit.given:
        yield from _agent(visit, visit.given["agent"])
        return
    yield Heading("Agents", "Everyone who holds a belief about a place.")
    rows = (
        visit.ledgers.present(latest_beliefs(visit.ledgers))
        .group_by("agent")
        .agg(pl.sum("episodes"), places=pl.len(), mean_belief=overall(visit.now.rules).mean())
        .sort("episodes", "agent", descending=[True, False])
        .collect()
    )
    panel = table("The most experienced first", rows, *rows.columns, most=_A_PAGE)
    yield Section("agents", "", "", [panel])


def _agent(visit: Visit, agent: str) -> Iterator[Part]:
    survey = visit.survey(agent=agent)
    beliefs = survey.result("beliefs").with_columns(overall(survey.rules))
    entities, vitals = memory.entities(visit, agent), health.panels(survey)
    has_vitals = any(panel.listing.rows.height for panel in vitals if panel.listing)
    if not (beliefs.height or entities.height or has_vitals):
        now = visit.now
        known = [now.names_in(latest_beliefs(now), "agent"), entity_names(now).select("agent")]
        known.append(now.whole("vital_updates").select("agent").unique())
        raise visit.missing("agent", agent, pl.concat(known).collect().to_series())

    sizes = {"place": beliefs.height, "episode": int(beliefs["episodes"].sum())}
    see = [("Its memory", address("memory", agent=agent))] * bool(entities.height)
    see += [("Its health", address("health", agent=agent))] * has_vitals
    if visit.survey(session=agent).result("tools").height:
        see.append(("Its tool calls", address("tools", session=agent)))
    yield Heading(label(agent), facts=tuple(counts(sizes)), see=tuple(see))
    rows = beliefs.sort("overall", "place", descending=[True, False])
    panel = scores(
        survey,
        "What it believes of each place, the best first",
        "Choose a place to see the episodes behind the belief.",
        rows.select("place", *survey.dimensions, "episodes"),
        _A_PAGE,
    )
    yield Section("beliefs", "Beliefs", survey.command("query", "beliefs"), [panel])
    remembered = table("What it remembers", entities, "entity", "type", "subtype", "updated")
    yield Section("memory", "Memory", survey.command("query", "memories"), [remembered])
    yield Section("health", "Health", survey.command("query", "self"), vitals)


VIEW = View(
    parts,
    ("belief_updates", "events_episodes", "memory_changes", "vital_updates"),
    ("agent",),
    NO_EPISODES,
)
