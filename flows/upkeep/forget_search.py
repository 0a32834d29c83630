"""What the ledgers tell of subjects, beyond the rows that have their names."""

from typing import Any

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.results.queen import QUESTION
from beliefwax.operators.forgetting import QueenKey, Traces
from beliefwax.operators.models.memory_ids import text_id
from beliefwax.schemas.forgetting.eraser import Eraser
from beliefwax.schemas.forgetting.subjects import Kind, Subject, subject_of
from beliefwax.schemas.memory import plain_text
from beliefwax.schemas.queen import VERDICT_OF_LINE


def find_subject(ledgers: Ledgers, salt: str, kind: Kind, name: str) -> Subject:
    """An entity's rows are marked by the ids of its models."""
    if kind != "entity":
        return subject_of(salt, kind, name)
    models = distinct(ledgers.whole("memory_changes").drop_nulls("entity"), "entity", "model_id")
    ids = {model for entity, model in models if plain_text(entity) == plain_text(name)}
    marks = [plain_text(name), text_id("model", name), *sorted(ids)]
    return subject_of(salt, kind, name.strip(), marks)


def sessions_of(ledgers: Ledgers, engineers: list[str]) -> list[str]:
    """Those that were imported from the engineers' own logs."""
    if not engineers:
        return []
    calls = ledgers.scan("events_episodes").filter(
        pl.col("details").str.contains('"engineer":', literal=True),
        pl.col("details").str.json_path_match("$.engineer").is_in(engineers),
        pl.col("details").str.json_path_match("$.session") == pl.col("owner_agent_id"),
    )
    sessions = distinct(calls, "owner_agent_id")
    if (totals := ledgers.summary("events_episodes")) is not None:
        sessions |= distinct(totals.filter(pl.col("engineer").is_in(engineers)), "session")
    return sorted(session for (session,) in sessions if session is not None)


def traces_of(ledgers: Ledgers, engineers: list[str]) -> Traces:
    if not engineers:
        return Traces()
    lines = ledgers.whole("queen_lines").drop_nulls("id")  # a total of pruned lines has none
    is_subject, is_owner = (
        pl.col(name).is_in(engineers).fill_null(False) for name in ("engineer", "owner")
    )
    raised = lines.filter(line="raised")
    asked = {
        QueenKey._make((*key, False)) for key in distinct(raised.filter(is_subject), *QUESTION)
    }
    answers = (
        lines.filter(is_subject, ~pl.col("kind").is_in(["veto", "regret"]), sign=1)
        .join(raised.filter(~is_subject), on=QUESTION, how="semi")
        .sort("seq")
        .select(*QUESTION, "line", "verdict")
    )
    quoted: dict[QueenKey, str | None] = {
        QueenKey(node, session, about, False): verdict or VERDICT_OF_LINE.get(line)
        for node, session, about, line, verdict in answers.collect().iter_rows()
    }
    vetoes = ledgers.scan("events_vetoes").filter(is_subject, ~is_owner)
    quoted |= {QueenKey._make((*key, True)): None for key in distinct(vetoes, *QUESTION)}
    return Traces(asked=asked, quoted=quoted)


def records_about(ledgers: Ledgers, eraser: Eraser) -> set[tuple[str, str]]:
    """The agent and id of each record that changed a forgotten entity, and no other."""
    changes = ledgers.whole("memory_changes").drop_nulls("model_id")
    models = [
        each for (each,) in distinct(changes, "model_id") if eraser.is_subject(each, "entity")
    ]
    records = changes.group_by("agent", "id").agg(is_own=pl.col("model_id").is_in(models).all())
    return distinct(records.filter("is_own"), "agent", "id")


def distinct(rows: pl.LazyFrame, *columns: str) -> set[Any]:
    return set(rows.select(columns).unique().collect(engine="streaming").iter_rows())
