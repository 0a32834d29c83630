"""The memories that bear on a text, for an agent's next prompt."""

import re
import sqlite3
from contextlib import closing

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results.memory import (
    beliefs_of,
    entity_names,
    fields_of,
    items_of,
    loops_of,
)
from beliefwax.analytics.warnings import log
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.memory import plain_text
from beliefwax.schemas.wording import counted, printable

MAX_WORDS = 5000

_HARD, _OPEN = "hard constraint", "open loop"
_WORD = re.compile(r"[^\W_]+")
_STOP_WORDS = """
    a about an and any are as at be been but by can could d did do does for from had has have he her
    him his how i if in is it its ll m me my of on or our re s she should so t that the their them
    then there these they this to us ve was we were what when where which who why will with would
    you your
"""


def recall(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    if query.budget is not None and len(query.where.get("agent", ())) != 1:
        raise BeliefwaxError("--budget: a block of prompt text is one agent's; give one --agent")
    memories = _memories(ledgers, query).sort("agent", maintain_order=True).collect()
    words, scores = _words(query.text or ""), []
    for own in memories.partition_by("agent"):
        scores += _scores(own, words)
    rows = (
        memories.with_columns(
            score=pl.Series(scores, dtype=pl.Float64), always=pl.col("kind").is_in([_HARD, _OPEN])
        )
        .filter(pl.col("always") | (pl.col("score") > 0))
        .sort("agent", -pl.col("score"), maintain_order=True)
        .select("agent", "entity", "kind", "text", "score", "always", "item", "time")
    )
    if query.budget is None:
        return rows.lazy()
    lines = _lines_within(rows, query.budget)
    block = {"agent": query.where["agent"], "text": "".join(lines)}
    return pl.LazyFrame(block | {"included": len(lines), "left_out": rows.height - len(lines)})


def _memories(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """Each as a line of `text`, with the `notes` that are searched beside it."""
    text, texts = pl.String, pl.List(pl.String)
    loops = loops_of(ledgers, query)
    summary = {"userIntent": text, "spirit": text, "keyPoints": texts, "decisions": texts}
    told = pl.concat_list(*summary).list.filter(pl.element() != "").list.join("; ")
    parts = (
        (
            items_of(ledgers, query, "constraint", type=text),
            pl.format("{} constraint", "type"),
            pl.col("text"),
            pl.lit(""),
        ),
        (
            # So that a short budget keeps the urgent ones, among those that match alike.
            loops.sort(
                pl.col("priority") != "high", pl.col("priority") == "low", maintain_order=True
            ),
            pl.when("open").then(pl.lit(_OPEN)).otherwise(pl.lit("resolved loop")),
            pl.concat_str("text", "resolution", separator=": ", ignore_nulls=True),
            pl.col("trigger"),
        ),
        (
            beliefs_of(ledgers, query),
            pl.concat_str("band", pl.lit("belief"), separator=" ", ignore_nulls=True),
            pl.col("text"),
            pl.col("evidence").list.join(" "),
        ),
        (
            items_of(ledgers, query, "attribute"),
            pl.lit("attribute"),
            pl.format("{} = {}", "item", "value"),
            pl.lit(""),
        ),
        (
            items_of(ledgers, query, "relationship", type=text),
            pl.lit("relationship"),
            pl.format("{} {}", "type", "text"),
            pl.lit(""),
        ),
        (
            fields_of(ledgers, query).filter(~pl.col("populated")).with_columns(item="key"),
            pl.lit("open question"),
            pl.col("key"),
            pl.col("description"),
        ),
        (items_of(ledgers, query, "summary", **summary), pl.lit("dialog"), told, pl.lit("")),
    )
    return pl.concat(
        rows.select("agent", "entity", "item", "time", kind=kind, text=line, notes=notes)
        for rows, kind, line, notes in parts
    ).filter(pl.col("text") != "")


def _words(text: str) -> list[str]:
    words = sorted(set(_WORD.findall(plain_text(text))).difference(_STOP_WORDS.split()))
    if len(words) > MAX_WORDS:
        raise BeliefwaxError(f"--text: over the limit of {MAX_WORDS:,} different words")
    return words


def _scores(memories: pl.DataFrame, words: list[str]) -> list[float]:
    """BM25 by SQLite's full-text search, as a fraction of the best; 0 with no word in common."""
    found: dict[int, float] = {}
    if words:
        with closing(sqlite3.connect(":memory:")) as index:
            index.execute("CREATE VIRTUAL TABLE m USING fts5(entity, text, notes, tokenize=porter)")
            index.executemany(
                "INSERT INTO m (rowid, entity, text, notes) VALUES (?, ?, ?, ?)",
                memories.select("entity", "text", "notes").with_row_index().iter_rows(),
            )
            anything = " OR ".join(f'"{word}"' for word in words)
            search = "SELECT rowid, -bm25(m, 1, 1, 0.5) FROM m WHERE m MATCH ?"
            found = dict(index.execute(search, [anything]))
    best = max(found.values(), default=1)
    return [found.get(row, 0) / best for row in range(memories.height)]


def _lines_within(rows: pl.DataFrame, budget: int) -> list[str]:
    """Whole lines: the hard constraints, the open loops, and then the best that fit."""
    if budget < 1:
        raise BeliefwaxError("--budget: expected 1 character or more")
    ordered = rows.sort(pl.col("kind") != _HARD, ~pl.col("always"), maintain_order=True)
    lines = [
        (kind, printable(" ".join(f"- [{kind}] {entity}: {text}".split())) + "\n")
        for entity, kind, text in ordered.select("entity", "kind", "text").iter_rows()
    ]
    if (needed := sum(len(line) for kind, line in lines if kind == _HARD)) > budget:
        raise BeliefwaxError(
            f"--budget: the hard constraints alone take {needed:,} characters; give at least that"
        )
    kept, loops_left_out = [], 0
    for kind, line in lines:
        if len(line) <= budget and (kind == _OPEN or not loops_left_out):
            kept.append(line)
            budget -= len(line)
        else:
            loops_left_out += kind == _OPEN
    if len(kept) < len(lines):
        log.warning(
            "The budget leaves out %s of %d%s.",
            counted(len(lines) - len(kept), "memory", "memories"),
            len(lines),
            f", {counted(loops_left_out, _OPEN)} among them" if loops_left_out else "",
        )
    return kept


RESULTS = (
    Result(
        "recall",
        "One row per memory that bears on `--text`, the best first, and per hard constraint and "
        "open loop. With `--budget`, one block of prompt text.",
        recall,
        ("agent", "entity"),
        ("text", "budget", "as_of"),
        entity_names,
    ),
)
