"""The summaries that are a choice of their ledger's own rows: scenes, memory and vitals."""

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.results import memory, vitals
from beliefwax.analytics.results.moment import THING
from beliefwax.analytics.results.scene_rows import IS_CHANGE, SCENES, latest_scene
from beliefwax.analytics.summary import Summary, with_seq

WHOLE_STEPS = 200
"""Nested beliefs rest on a room's whole story, so this much of its end is kept."""


def _scene_rows(rows: pl.LazyFrame) -> pl.LazyFrame:
    """`is_sparse` marks the rows from before the whole steps."""
    is_sparse = pl.col("step") <= pl.col("step").max().over("room") - WHOLE_STEPS
    scene = latest_scene(rows).with_columns(is_sparse=is_sparse).collect().lazy()
    older = scene.filter("is_sparse").drop("is_sparse").sort("seq")
    replaced = older.filter(IS_CHANGE).with_columns(pl.col("item").shift().over("room", "slot"))
    return with_seq(
        scene,
        scene.filter(~pl.col("is_sparse")),
        SCENES.reduce(older),
        *(each.group_by("room", "item").agg(pl.max("seq")) for each in (older, replaced)),
    )


def scene_summary() -> Summary:
    return Summary(SCENES.ledger, _scene_rows, ("room",))


def memory_summary(ledgers: Ledgers) -> Summary:
    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        latest = memory.latest_items(ledgers).reduce(rows).collect().lazy()
        item = (*memory.MODEL, "kind", "item")
        newest = (
            rows.drop_nulls("position")
            .join(latest, on=(*item, "time"), how="semi", nulls_equal=True)
            .group_by(item)
            .agg(pl.max("seq"))
        )
        held = latest.filter(pl.col("kind") == "belief", pl.col("change") != "removed")
        first_evidence = (
            rows.filter(pl.col("evidence").list.len() > 0)
            .join(held, on=(*memory.MODEL, "position"), how="semi")
            .explode("evidence")
            .group_by(*memory.MODEL, "position", "evidence")
            .agg(pl.min("seq"))
        )
        return with_seq(rows, latest, newest, first_evidence)

    return Summary("memory_changes", reduce, ("agent",))


def vital_summary(ledgers: Ledgers) -> Summary:
    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        readings, *recent = (
            each.reduce(rows).collect().lazy() for each in vitals.aggregates(ledgers)
        )
        newest = (
            rows.join(readings, on=(*THING, "time"), how="semi", nulls_equal=True)
            .group_by(*THING, "time")
            .agg(pl.max("seq"))
        )
        return with_seq(rows, readings, newest, *recent)

    return Summary("vital_updates", reduce, ("agent",))
