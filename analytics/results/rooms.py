"""The rows that say how each room stands, and what each character holds in it."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.ledgers import Aggregate, last_by
from beliefwax.schemas.scenes import TRANSITIONS, SceneRules

_TOTALS = {name: f"total_{name.partition('_')[2]}" for name in TRANSITIONS}
_TALLY = (*_TOTALS.values(), *TRANSITIONS, "seen_step", "left_step")
_PAIR = ("room", "slot", "character")
_PAIRS_AT_ONCE = 200_000  # of a character and a container
_PAIRS_PER_ROW = 4


def _latest_scene(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Of the latest scene under each room's name, the rows that still matter.

    Those are the first, the last about each character and container, and those that a belief
    points back to. To find the latter costs people x containers, so a room with far fewer rows
    than that keeps them all.
    """
    rows = rows.select(pl.exclude("id", "time", "seen_time", "source", "partition", "offset"))
    opens = pl.col("step") == 1
    scene = rows.select("room", "step", "character", "slot", "seq").filter(
        pl.col("seq") >= pl.col("seq").filter(opens).max().over("room").fill_null(0)
    )
    last = scene.group_by("room", "character", "slot").agg(pl.col("seq").max())
    pairs = pl.col("character").n_unique() * pl.col("slot").n_unique()
    short = scene.group_by("room").agg(is_short=pl.len() * _PAIRS_PER_ROW < pairs)
    short = short.filter("is_short")
    believed = (
        _tallies(rows.join(last.join(short, on="room", how="anti"), on="seq", how="semi"), "room")
        .unpivot(["seen_step", "left_step"], index="room", value_name="step")
        .join(scene, on=("room", "step"))
    )
    earlier = (scene.filter(opens), scene.join(short, on="room"), believed)
    kept = pl.concat(
        [
            last.select("seq", is_last=True),
            *(part.select("seq", is_last=False) for part in earlier),
        ]
    )
    return (
        rows.join(kept.group_by("seq").agg(pl.col("is_last").any()), on="seq")
        .with_columns(tallies=pl.when("is_last").then("tallies"))
        .drop("is_last")
    )


SCENES = Aggregate("rooms", "scene_updates", _latest_scene)


def _tallies(rows: pl.LazyFrame, *kept: str) -> pl.LazyFrame:
    """One row per event and container. Splitting the text is five times as quick as decoding it."""
    numbers = pl.col("tallies").list
    return (
        rows.filter(pl.col("tallies") != "[]")
        .with_columns(pl.col("tallies").str.strip_chars("[]").str.split("],["))
        .with_columns(index=pl.int_ranges(pl.col("tallies").list.len()))
        .explode("tallies", "index")
        .with_columns(pl.col("tallies").str.split(","))
        .select(
            *(*kept, pl.coalesce("slot", "index")),
            *(
                numbers.get(at, null_on_oob=True).cast(pl.Int64).alias(name)
                for at, name in enumerate(_TALLY)
            ),
        )
    )


def few_at_a_time(rows: pl.LazyFrame, rules: SceneRules) -> Iterator["Rooms"]:
    """Whole rooms in the order of their names, so that memory does not grow with their number."""
    pairs = pl.col("character").n_unique().cast(pl.Int64) * pl.col("slot").n_unique()
    groups = (
        rows.group_by("room")
        .agg(pairs=pairs, rows=pl.len())
        .sort("room")
        .group_by(pl.col("pairs").cum_sum() // _PAIRS_AT_ONCE, maintain_order=True)
        .agg(pl.col("rows").sum())
        .collect()
    )
    ordered, start = rows.sort("room").collect(), 0
    for length in groups["rows"].to_list() or [0]:
        yield Rooms(ordered.slice(start, length).lazy(), rules)
        start += length


class Rooms:
    """Some rooms, from their rows of `SCENES`."""

    def __init__(self, rows: pl.LazyFrame, rules: SceneRules) -> None:
        self.rows, self.rules = rows, rules
        self._last = last = last_by(rows, "room", "character", "slot").collect().lazy()
        self._characters = last.drop_nulls("character").select(
            "room", "character", "seat", inside=pl.col("type") == "enter", door_step="step"
        )
        closed = rows.group_by("room").agg(closed=(pl.col("type") == "close").any())
        self._containers = (
            last.drop_nulls("slot")
            .select("room", "container", "slot", truth="item", changed_step="step")
            .join(closed, on="room")
        )
        self._is_sure = pl.col("inside") & shown(rules, "door_step", "changed_step")

    def beliefs(self) -> pl.LazyFrame:
        """One row per container and character who holds something without being sure."""
        contents = (
            self.rows.drop_nulls("slot")
            .select("room", "slot", seen_step="step", holds="item")
            .join(self._containers, on=("room", "slot"))
        )
        doors = self._last.drop_nulls("character").with_columns(
            inside=pl.col("type") == "enter", door_step="step"
        )
        return (
            _tallies(doors, "room", "character", "inside", "door_step")
            .drop(*_TOTALS.values(), *TRANSITIONS)
            .join(contents, on=("room", "slot", "seen_step"))
            .filter(~self._is_sure)
        )

    def minds(self) -> pl.LazyFrame:
        """One row per container and character: the truth, and what it holds."""
        beliefs = self.beliefs().select(*_PAIR, "seen_step", "left_step", "holds")
        sure = self._is_sure
        return (
            self._containers.join(self._characters, on="room")
            .join(beliefs, on=_PAIR, how="left")
            .with_columns(
                sure=sure,
                believes=pl.col("seen_step").is_not_null(),
                holds=pl.when(sure).then("truth").otherwise("holds"),
                seen_step=pl.when(sure).then("changed_step").otherwise("seen_step"),
            )
        )

    def counts(self) -> pl.LazyFrame:
        """One row per container and character: the transitions that it could follow."""
        tallies = _tallies(self._last, "room", "character", "seq")
        totals = last_by(tallies.select("room", "slot", *_TOTALS.values(), "seq"), "room", "slot")
        return (
            self._containers.join(totals, on=("room", "slot"))
            .join(self._characters, on="room")
            .join(tallies, on=_PAIR, how="left", suffix="_then")
            .with_columns(map(_count, TRANSITIONS))
        )


def shown(rules: SceneRules, entered: str, changed: str) -> pl.Expr:
    """Whether a stay that began at one step showed the content that came at another."""
    return (pl.col(entered) < pl.col(changed)) | (rules.containers == "open")


def _count(transition: str) -> pl.Expr:
    """What was settled at the door, plus what the character has been able to notice since."""
    total = _TOTALS[transition]
    since = pl.col(total) - pl.col(f"{total}_then").fill_null(0)
    notices = pl.col("inside") | (transition == "knowledge_lost")
    return pl.col(transition).fill_null(0) + pl.when(notices).then(since).otherwise(0)
