"""Place beliefs: record an episode, choose a place, and explain a belief."""

from datetime import UTC, datetime, time
from typing import Annotated, Any

import polars as pl
from msgspec import Meta, Struct

from beliefwax.analytics.query import moment
from beliefwax.analytics.results.explain import ABOUT, episode_count, totals
from beliefwax.analytics.results.opinion import overall
from beliefwax.producer.importers.secrets import scrub
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import Unit, doc
from beliefwax.schemas.places import Channel, Emotion, Episode, PlaceRules, Tick, tag_name
from beliefwax.schemas.query_options import OPTIONS
from beliefwax.schemas.wording import shortened
from beliefwax.service.mcp.arguments import Name, Names, Offset
from beliefwax.service.mcp.replies import Reply, Section
from beliefwax.service.mcp.tool import RETRY_ID, Backend, Tool

_EPISODES_SHOWN = 8
_LISTED = 800  # characters
_SCORES = "Scores run from -1 (bad) to 1 (good), start at 0, and grow with evidence."


class Record(Struct, kw_only=True):
    id: Annotated[Name, doc(RETRY_ID)]
    agent: Annotated[Name, doc("Whose experience it is. Keep to one name for yourself.")]
    place: Annotated[Name, doc("What it is about: a place, a service, a command, and so on.")]
    tags: Annotated[Names, doc("What happened: one or more of this store's tags.")]
    summary: Annotated[
        str, Meta(max_length=2000), doc("What happened, in a sentence, for `explain_belief`.")
    ] = ""
    details: Annotated[dict[str, Any], doc("Numbers that the tags read, by name.")] = {}
    importance: Annotated[Unit, doc("How much it mattered, from 0 to 1.")] = 1.0
    reliability: Annotated[Unit, doc("How sure you are that it happened, from 0 to 1.")] = 1.0
    channel: Annotated[Channel, doc("How you came to know of it.")] = "DIRECT"
    emotion: Emotion = Emotion()
    time: Annotated[str | None, doc("When it happened, in ISO 8601. By default, now.")] = None
    tick: Annotated[Tick | None, doc("Simulation time. Give it if your world has ticks.")] = None


class Choose(Struct, kw_only=True):
    agent: Annotated[Name, doc("Whose beliefs decide.")]
    places: Annotated[Names, doc("The choices. By default, all that the agent knows.")] = []


class Explain(Struct, kw_only=True):
    agent: Annotated[Name, doc("Who holds the belief.")]
    place: Annotated[Name, doc("What it is about.")]
    as_of: Annotated[str | None, doc(OPTIONS["as_of"].help + " ISO 8601.")] = None
    as_of_tick: Annotated[int | None, doc(OPTIONS["as_of_tick"].help)] = None
    offset: Offset = 0


def tags_in_words(rules: PlaceRules) -> str:
    words = f"This store's tags are {shortened(', '.join(rules.tags), _LISTED)}."
    if details := rules.details():
        words += f" They read these `details`: {shortened(', '.join(details), _LISTED)}."
    return words


async def record(backend: Backend, given: Record) -> Reply:
    rules = (await backend.rules()).places
    # The flow would ignore it and yet remember its id, so a corrected call would be a duplicate.
    if rules.tags.keys().isdisjoint(map(tag_name, given.tags)):
        raise BeliefwaxError(f"tags: none of these has a rule. {tags_in_words(rules)}")
    written = await backend.write(
        Episode(
            episode_id=given.id,
            owner_agent_id=given.agent,
            location_id=given.place,
            tags=tuple(given.tags),
            details=given.details | ({"summary": scrub(given.summary)} if given.summary else {}),
            importance=given.importance,
            reliability=given.reliability,
            channel=given.channel,
            emotion=given.emotion,
            time=moment("time", given.time or datetime.now(UTC), time.min),
            tick=given.tick,
        )
    )
    belief = (await backend.store.ask("beliefs", agent=given.agent, place=given.place)).rows
    return Reply(written.headline, [Section("belief now", belief)], written.warnings)


async def choose(backend: Backend, given: Choose) -> Reply:
    among = {"place": given.places or None}
    best, warnings = await backend.store.ask("best", agent=given.agent, **among)
    if best.is_empty():
        record = (await backend.store.ask("track-record", dimension="overall", **among)).rows
        return Reply(
            "This agent has no beliefs yet, so it has no favourite. "
            + (
                "Here is how the places have done for other agents, the best first."
                if record.height
                else "Nor has any other agent a record of such a place."
            ),
            [Section("track record", record.sort("mean", descending=True, nulls_last=True))],
            warnings,
        )
    beliefs = (await backend.store.ask("beliefs", agent=given.agent, **among)).rows
    others = (
        beliefs.filter(pl.col("place") != best["place"][0])
        .with_columns(overall(await backend.rules()))
        .sort("overall", descending=True, maintain_order=True)
        .select("place", "overall", "episodes")
    )
    untried = "" if best["episodes"][0] else " It has never tried it, and knows none better."
    return Reply(
        f"`best` is the place that this agent rates highest overall.{untried} {_SCORES}",
        [Section("best", best), Section("others that it knows", others)],
        warnings,
    )


async def explain(backend: Backend, given: Explain) -> Reply:
    shares, warnings = await backend.store.ask(
        "explain",
        agent=given.agent,
        place=given.place,
        as_of=given.as_of,
        as_of_tick=given.as_of_tick,
    )
    if shares.is_empty():
        return Reply("No episode has shaped this belief, or none had by then.", [], warnings)

    def sections() -> list[Section]:
        numbers = shares.lazy().drop("words")
        sums = pl.exclude(*ABOUT, "episodes").sum()
        return [
            Section("scores", numbers.select(sums, episodes=episode_count(numbers)).collect()),
            *(Section(f"by {by}", totals(numbers, by).collect()) for by in ("tag", "channel")),
            Section("episodes", shares.drop("role", "weight"), (), _EPISODES_SHOWN, given.offset),
        ]

    return Reply(
        f"The belief, and each episode's exact share of it, the largest first. {_SCORES}",
        await backend.store.compute(sections),
        warnings,
    )


RECORD = Tool(
    "record_episode",
    "Record an episode",
    "Record how something went, so that this agent's belief about that place moves and others "
    "can learn from it. Returns the belief afterwards.",
    Record,
    record,
    writes=True,
)
TOOLS = (
    RECORD,
    Tool(
        "choose_place",
        "Choose the best place",
        "Which place, or other option, an agent rates highest from its own episodes. If it has "
        "none yet, this gives every agent's track record of the choices instead.",
        Choose,
        choose,
    ),
    Tool(
        "explain_belief",
        "Explain a belief",
        "Why an agent rates a place as it does: its scores, totals by tag and by channel, and the "
        "episodes that count most, in their own words.",
        Explain,
        explain,
    ),
)
