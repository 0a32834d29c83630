"""Each agent's models of the entities that it knows."""

from typing import Any

import polars as pl

from beliefwax.analytics.json_text import fits_type, json_object
from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.schemas.memory import plain_text

MODEL = ("agent", "entity", "model_id")
_TEXTS = pl.List(pl.String)


def latest_items(ledgers: Ledgers) -> Aggregate:
    """Removals stay, as they must outlast the rows that they remove."""
    kept = ledgers.rules.memory.recent_dialog
    columns = (*MODEL, "kind", "item", "change", "position", "text", "value", "time", "seq")

    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        items = rows.select(columns).filter(pl.col("position").is_not_null())
        is_recent = pl.col("position") > pl.col("position").max().over(*MODEL, "kind") - kept
        # Values follow the log, but a late record makes nothing older.
        last = items.group_by(*MODEL, "kind", "item").agg(pl.max("seq", "time"))
        latest = items.drop("time").join(last.select("seq", "time"), on="seq")
        return latest.filter((pl.col("kind") != "summary") | is_recent)

    return Aggregate("memory-latest", "memory_changes", reduce)


def _union_of_evidence(rows: pl.LazyFrame) -> pl.LazyFrame:
    """By `position`, which is new when a withdrawn belief comes back, so it starts afresh."""
    return (
        rows.select(*MODEL, "position", "evidence", "seq")
        .filter(pl.col("evidence").list.len() > 0)
        .sort("seq")
        .group_by(*MODEL, "position")
        .agg(pl.col("evidence").explode().unique(maintain_order=True), pl.col("seq").max())
    )


EVIDENCE = Aggregate("memory-evidence", "memory_changes", _union_of_evidence)


def _chosen(rows: pl.LazyFrame, query: Query) -> pl.LazyFrame:
    rows = query.matching(rows, "agent")
    return rows.filter(_named("entity", query.where["entity"])) if "entity" in query.where else rows


def _named(column: str, names: tuple[str, ...]) -> pl.Expr:
    """Entities and texts match in any spelling, as they do in deltas."""
    wanted = set(map(plain_text, names))

    def matches(texts: pl.Series) -> pl.Series:
        found = [text for text in texts.drop_nulls().unique() if plain_text(text) in wanted]
        return texts.is_in(found)

    return pl.col(column).map_batches(matches, pl.Boolean, is_elementwise=True)


def items_of(ledgers: Ledgers, query: Query, kind: str, **fields: Any) -> pl.LazyFrame:
    """The items of one kind in the order of their adding, with `fields` read from their JSON."""
    rows = _chosen(query.reduced(ledgers, latest_items(ledgers)), query)
    rows = rows.filter(pl.col("kind") == kind, pl.col("change") != "removed")
    if fields:
        rows = rows.with_columns(pl.col("value").str.json_decode(pl.Struct(fields))).unnest("value")
    return rows.sort(*MODEL, "position")


def fields_of(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    text = pl.String
    fields = items_of(ledgers, query, "schema", type=text, description=text, required=pl.Boolean)
    values = items_of(ledgers, query, "attribute").select(*MODEL, "item", "value")
    return (
        fields.join(values, on=(*MODEL, "item"), how="left", maintain_order="left")
        .with_columns(
            pl.col("type").replace("", "string"),
            populated=fits_type(pl.col("value"), pl.col("type")),
        )
        .rename({"item": "key"})
    )


def beliefs_of(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    band = pl.lit(None, pl.String)
    bands = ledgers.rules.query.conviction_bands
    for name in sorted(bands, key=bands.__getitem__):
        band = pl.when(pl.col("conviction") >= bands[name]).then(pl.lit(name)).otherwise(band)
    evidence = query.reduced(ledgers, EVIDENCE).drop("seq")
    return (
        items_of(ledgers, query, "belief", conviction=pl.Float64)
        .join(evidence, on=(*MODEL, "position"), how="left", maintain_order="left")
        .with_columns(pl.col("evidence").fill_null([]), statement="text", band=band)
    )


def loops_of(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    fields = dict.fromkeys(("trigger", "priority", "resolution"), pl.String)
    return items_of(ledgers, query, "loop", **fields).with_columns(
        description="text", open=pl.col("change") != "resolved"
    )


def memories(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """Its names are the updater's own, since a row goes back to it as `existingModel`."""
    text, item_id = pl.String, pl.col("item").alias("id")
    loops = loops_of(ledgers, query)
    summary = {"userIntent": text, "spirit": text} | dict.fromkeys(
        ("keyPoints", "decisions", "openLoops"), _TEXTS
    )
    lists = {
        "schema": (
            fields_of(ledgers, query),
            pl.struct("key", "type", "description", "required", "populated"),
        ),
        "beliefs": (
            beliefs_of(ledgers, query),
            pl.struct(item_id, "statement", "conviction", "band", "evidence"),
        ),
        "openLoops": (
            loops.filter("open"),
            pl.struct(item_id, "description", "trigger", "priority"),
        ),
        "resolvedLoops": (
            loops.filter(~pl.col("open")),
            pl.struct(item_id, "description", "resolution"),
        ),
        "constraints": (
            items_of(ledgers, query, "constraint", type=text, source=text),
            pl.struct(item_id, "type", description="text", source="source"),
        ),
        "relationships": (
            items_of(ledgers, query, "relationship", type=text, target=text),
            pl.struct("type", "target"),
        ),
        "recentDialog": (
            items_of(ledgers, query, "summary", **summary),
            pl.struct("time", *summary),
        ),
    }
    attributes = (
        items_of(ledgers, query, "attribute")
        .group_by(MODEL)
        .agg(attributes=json_object(pl.col("item"), pl.col("value")))
    )
    models = items_of(ledgers, query, "model", type=text, subtype=text)
    for name, (rows, entry) in lists.items():
        models = models.join(rows.group_by(MODEL).agg(entry.alias(name)), on=MODEL, how="left")
    return (
        models.join(attributes, on=MODEL, how="left")
        .select(
            *("agent", "entity", pl.col("model_id").alias("modelId"), "type", "subtype"),
            pl.col("attributes").fill_null("{}"),
            pl.col(*lists).fill_null([]),
            updated="time",
        )
        .sort("agent", "entity")
    )


def questions(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    unanswered = fields_of(ledgers, query).filter(~pl.col("populated"))
    return unanswered.select(
        "agent", "entity", "key", "type", "description", "required", "time", "value"
    )


def convictions(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    columns = ("statement", "conviction", "band", "evidence", "item", "time")
    return beliefs_of(ledgers, query).select("agent", "entity", *columns)


def loops(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    columns = ("description", "trigger", "priority", "item", "time")
    return loops_of(ledgers, query).filter("open").select("agent", "entity", *columns)


def history(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    changes = query.up_to(ledgers.scan("memory_changes"), "memory_changes")
    rows = query.matching(_chosen(changes, query), "kind")
    if names := query.where.get("item"):
        rows = rows.filter(pl.col("item").is_in(list(names)) | _named("text", names))
    return rows.sort("agent", "seq").select(
        *("agent", "entity", "time", pl.col("id").alias("record"), "kind", "change", "item"),
        *("text", "value", "evidence", "source", "partition", "offset"),
    )


def entity_names(ledgers: Ledgers) -> pl.LazyFrame:
    return ledgers.present(latest_items(ledgers)).select("agent", "entity")


_FILTERS, _OPTIONS = ("agent", "entity"), ("as_of",)

RESULTS = (
    Result(
        "memories",
        "One row per agent and entity: the whole model, fit to hand back as `existingModel`.",
        memories,
        _FILTERS,
        _OPTIONS,
        entity_names,
    ),
    Result(
        "questions",
        "One row per open question: a field of a model's schema that has no value of its type. "
        "`value` is one that does not fit.",
        questions,
        _FILTERS,
        _OPTIONS,
        entity_names,
    ),
    Result(
        "convictions",
        "One row per belief about an entity: its conviction, band and evidence.",
        convictions,
        _FILTERS,
        _OPTIONS,
        entity_names,
    ),
    Result(
        "loops", "One row per loop that is still open.", loops, _FILTERS, _OPTIONS, entity_names
    ),
    Result(
        "memory-history",
        "One row per change to a model, with the record that made it. `--item` takes an id, "
        "a key or the text.",
        history,
        (*_FILTERS, "kind", "item"),
        _OPTIONS,
    ),
)
