"""Memory: read it, change it, and have the updater change it."""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import polars as pl
from msgspec import Struct

from beliefwax.analytics.catalog import json_columns
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import doc
from beliefwax.schemas.memory import Delta, EntityDelta
from beliefwax.service.mcp.arguments import Name, Names, Offset
from beliefwax.service.mcp.replies import MAX_ROWS, Reply, Section
from beliefwax.service.mcp.tool import RETRY_ID, Backend, Tool

Agent = Annotated[Name, doc("Whose memory it is. Keep to one name for yourself.")]


class Read(Struct, kw_only=True):
    agent: Agent
    about: Annotated[
        str | None, doc("Your task or question, to search by. Without it, you get whole models.")
    ] = None
    entities: Annotated[Names, doc("Only these entities, by name.")] = []
    offset: Offset = 0


class Apply(Struct, kw_only=True):
    id: Annotated[Name, doc(RETRY_ID)]
    agent: Agent
    deltas: Annotated[tuple[EntityDelta, ...], doc("One for each entity that changes.")]
    summary: Annotated[str, doc("What happened, in one line.")] = ""


class Distill(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    agent: Agent
    prompt: Annotated[str, doc("What the user said.")]
    response: Annotated[str, doc("What the agent answered.")]
    tool_actions: Annotated[list[Any], doc("The tools that it called, in any form.")] = []
    memory_targets: Annotated[Names, doc("The entities that it is about.")] = []
    id: Annotated[
        Name | None, doc("By default, an exchange with the same words is distilled once.")
    ] = None


async def read(backend: Backend, given: Read) -> Reply:
    whose = {"agent": given.agent, "entity": given.entities or None}
    if given.about:
        rows, warnings = await backend.store.ask("recall", text=given.about, **whose)
        # What must always be heeded goes first, so that it is the last to be left out.
        may_wait = pl.col("kind") != "hard constraint", ~pl.col("always")
        rows = rows.sort(may_wait, maintain_order=True).drop("always", "score")
        headline = "Hard constraints and open loops, then what bears on the text, the best first."
        nothing = "No memory bears on that. Without `about`, you get all that this agent has."
    else:
        rows, warnings = await backend.store.ask("memories", **whose)
        headline = "One model for each entity. For a few lines that matter now, give `about`."
        nothing = "This agent has no such memories."
    columns = json_columns("recall" if given.about else "memories", rows.columns)
    section = Section("memories", rows.drop("agent"), columns, MAX_ROWS, given.offset)
    return Reply(headline if rows.height else nothing, [section], warnings)


async def apply(backend: Backend, given: Apply) -> Reply:
    delta = Delta(
        id=given.id,
        agent=given.agent,
        deltas=given.deltas,
        session_action=given.summary,
        time=datetime.now(UTC),
    )
    delta.check()  # so that a slip which the caller can fix leaves no dead letter
    written = await backend.write(delta)
    if not written.is_applied:
        return Reply(written.headline, [], written.warnings)
    return await _changes(backend, given.agent, given.id)


async def distill(backend: Backend, given: Distill) -> Reply:
    if backend.distilling is None:
        raise BeliefwaxError("this server has no language model; call `apply_memory_delta`")
    distilled = await backend.distilling.one(msgspec.json.encode(given))
    if distilled.outcome == "failed":
        raise BeliefwaxError(
            f"{distilled.reason}. The exchange is kept; `apply_memory_delta` needs no model"
        )
    if distilled.outcome == "forgotten":
        return Reply("Ignored: it is about a subject that this store must forget.")
    if distilled.outcome == "duplicate":
        return Reply("Already distilled, so nothing changed.")
    return await _changes(backend, distilled.agent, distilled.id)


async def _changes(backend: Backend, agent: str, record: str) -> Reply:
    history = (await backend.store.ask("memory-history", agent=agent)).rows
    changes = history.filter(pl.col("record") == record, pl.col("kind") != "session")
    is_unmatched = pl.col("change") == "unmatched"
    headline = "Recorded." if changes.height else "Recorded. It changed no model."
    if changes.select(is_unmatched.any()).item():
        headline += " What is `unmatched` named nothing in memory; `read_memories` gives the ids."
    changes = changes.sort(~is_unmatched, maintain_order=True)
    changes = changes.select("entity", "kind", "change", "item", pl.col("text").replace("", None))
    return Reply(headline, [Section("changes", changes)])


TOOLS = (
    Tool(
        "read_memories",
        "Read memories",
        "What an agent remembers about people, projects and things. At the start of a task, give "
        "`about` to get what bears on it, with every hard constraint and open loop.",
        Read,
        read,
    ),
    Tool(
        "apply_memory_delta",
        "Change memories",
        "Remember, correct or drop facts, beliefs, constraints and things to follow up. It "
        'applies whole or not at all, and lists what changed. One delta: {"entity": "billing", '
        '"additions": {"attributes": {"language": "Go"}, "constraints": [{"description": '
        '"No deploys on Friday", "type": "hard"}]}, "deductions": {"loopIds": ["Add retries"]}}',
        Apply,
        apply,
        writes=True,
        removes=True,
    ),
    Tool(
        "distill_exchange",
        "Distill an exchange",
        "Have the server's language model work out what to remember from one turn of a "
        "conversation, and apply that. It is slow: if you know what to remember, call "
        "`apply_memory_delta`.",
        Distill,
        distill,
        writes=True,
        removes=True,
        asks_a_model=True,
    ),
)
