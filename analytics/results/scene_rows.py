"""The rows of `scene_updates` that say how each room stands."""

import polars as pl

from beliefwax.analytics.ledgers import Aggregate
from beliefwax.schemas.scenes import TRANSITIONS

TOTALS = {name: f"total_{name.partition('_')[2]}" for name in TRANSITIONS}
IS_CHANGE = pl.col("slot").is_not_null() & pl.col("character").is_null()
IS_DOOR = pl.col("slot").is_null() & pl.col("character").is_not_null()
IS_MISS = pl.col("slot").is_not_null() & pl.col("character").is_not_null()

_TALLY = (*TOTALS.values(), *TRANSITIONS, "seen_step", "left_step")
_PAIRS_PER_ROW = 4


def latest_scene(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Under each room's name, the rows since it last opened."""
    opening = pl.col("seq").filter(pl.col("step") == 1).max().over("room")
    return rows.filter(pl.col("seq") >= opening.fill_null(0))


def _still_needed(rows: pl.LazyFrame) -> pl.LazyFrame:
    """The rows of the latest scene that results may need.

    Those are the first, the last of each kind about each character and slot, and those that a
    belief points back to. To find the latter costs people x slots, so a room with far fewer rows
    than that keeps them all.
    """
    rows = rows.select(pl.exclude("id", "time", "seen_time", "source", "partition", "offset"))
    scene = latest_scene(rows.drop("entered", "tallies")).collect().lazy()
    last = scene.group_by("room", "character", "slot").agg(pl.col("seq").max())
    pairs = pl.col("character").n_unique() * pl.col("slot").n_unique()
    short = scene.group_by("room").agg(is_short=pl.len() * _PAIRS_PER_ROW < pairs)
    short = short.filter("is_short")
    believed = (
        tallies(rows.filter(_is_among(last.join(short, on="room", how="anti"))), "room")
        .unpivot(["seen_step", "left_step"], index="room", value_name="step")
        .unique(["room", "step"])
        .join(scene, on=("room", "step"))
    )
    earlier = (
        scene.filter(step=1),
        scene.filter(type="enter").group_by("room", "character").agg(pl.max("seq")),
        *(
            private_news(scene).group_by("room", "character", about).agg(pl.max("seq"))
            for about in ("container", "item")
        ),
        scene.join(short, on="room"),
        believed,
    )
    kept = rows.filter(_is_among(last, *earlier))
    return kept.with_columns(tallies=pl.when(_is_among(last)).then("tallies"))


def _is_among(*parts: pl.LazyFrame) -> pl.Expr:
    """A join would hold several copies of the tallies, which may be hundreds of megabytes."""
    chosen = pl.concat(part.select("seq") for part in parts).collect()["seq"]
    return pl.col("seq").is_in(chosen.implode())


SCENES = Aggregate("scene-rows", "scene_updates", _still_needed)


def private_news(rows: pl.LazyFrame) -> pl.LazyFrame:
    """One row per event and character who spied it, or was told it and believed."""
    heard, spied, doubted = (
        named_in(rows, name) for name in ("heard_by", "spied_by", "doubted_by")
    )
    # Not `list.set_difference`, which panics on an empty batch in Polars 2.
    return pl.concat([heard, spied]).join(doubted, on=("seq", "character"), how="anti")


def named_in(rows: pl.LazyFrame, column: str) -> pl.LazyFrame:
    """One row for each character in a column of lists."""
    return (
        rows.drop_nulls(column)
        .select("room", "container", "item", "step", "seq", character=column)
        .explode("character", empty_as_null=False)
    )


def tallies(rows: pl.LazyFrame, *kept: str) -> pl.LazyFrame:
    """One row per event and slot. Splitting the text is five times as quick as decoding it."""
    numbers = pl.col("tallies").list
    return (
        rows.filter(pl.col("tallies") != "[]")
        .with_columns(pl.col("tallies").str.strip_chars("[]").str.split("],["))
        .with_columns(index=pl.int_ranges(pl.col("tallies").list.len()))
        .explode("tallies", "index")
        .with_columns(pl.col("tallies").str.split(","))
        .select(
            *kept,
            pl.coalesce("slot", "index"),
            *(
                numbers.get(at, null_on_oob=True).cast(pl.Int64).alias(name)
                for at, name in enumerate(_TALLY)
            ),
        )
    )
