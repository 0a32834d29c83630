"""What each character holds about each slot: a container, or with many, an item."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.ledgers import last_by
from beliefwax.analytics.results.scene_rows import (
    IS_CHANGE,
    IS_DOOR,
    IS_MISS,
    TOTALS,
    private_news,
    tallies,
)
from beliefwax.schemas.scenes import TRANSITIONS, SceneRules

_SLOT = ("room", "slot")
_PAIR = (*_SLOT, "character")
_PAIRS_AT_ONCE = 200_000


class Rooms:
    """Some rooms, from their rows of `SCENES`."""

    def __init__(self, rows: pl.LazyFrame, rules: SceneRules) -> None:
        self.rows, self.rules = rows, rules
        is_many = rules.capacity == "many"
        self.name, self._content = ("item", "container") if is_many else ("container", "item")
        """The column that names a slot, and the one that gives its content."""
        self.place = ("room", "container", "item") if is_many else ("room", "container")
        is_last = pl.col("seq") == pl.max("seq").over("room", "character", "slot")
        self._last = last = rows.filter(is_last)
        self.characters = last.filter(IS_DOOR).select(
            "room", "character", "seat", inside=pl.col("type") == "enter", door_step="step"
        )
        closed = rows.group_by("room").agg(closed=(pl.col("type") == "close").any())
        self.slots = (
            last.filter(IS_CHANGE)
            .select(*self.place, "slot", truth=self._content, changed_step="step")
            .join(closed, on="room")
        )
        # Those of the present stay, which are newer than what the door's row says of that slot.
        self._misses = (
            last.filter(IS_MISS)
            .join(self.characters.drop("seat"), on=("room", "character"))
            .filter(pl.col("step") > pl.col("door_step"))
            .drop("inside", "door_step")
        )

    def few_at_a_time(self) -> Iterator["Rooms"]:
        """Whole rooms in the order of their names, so that memory does not grow with them."""
        pairs = pl.col("character").n_unique().cast(pl.Int64) * pl.col("slot").n_unique()
        groups = (
            self.rows.group_by("room")
            .agg(pairs=pairs, rows=pl.len())
            .sort("room")
            .group_by(pl.col("pairs").cum_sum() // _PAIRS_AT_ONCE, maintain_order=True)
            .agg(pl.col("rows").sum())
            .collect()
        )
        ordered, start = self.rows.sort("room").collect(), 0
        for length in groups["rows"].to_list() or [0]:
            yield Rooms(ordered.slice(start, length).lazy(), self.rules)
            start += length

    def shown(self, entered: str, changed: str, missed: str) -> pl.Expr:
        """Whether a stay that began at one step showed the content that came at another."""
        is_open = self.rules.containers == "open"
        was_inside = pl.col(entered) < pl.col(changed)
        return pl.when(was_inside).then(pl.col(missed).is_null()).otherwise(is_open)

    def beliefs(self) -> pl.LazyFrame:
        """One row per slot and character who `holds` something without having it in sight."""
        columns = (*self.place, "character", "holds", "truth", "closed")
        seen = self._last_seen().with_columns(holds="seen")
        if (private := self._private()).is_empty():
            return seen.select(columns)
        parts = (seen.join(private.lazy(), on=_PAIR, how="anti"), private.lazy())
        return pl.concat(part.select(columns) for part in parts)

    def minds(self) -> pl.LazyFrame:
        """One row per slot and character.

        `sure` and `seen` are what others can tell of it; `knows` and `holds` are its own mind.
        """
        private = self._private().lazy().select(*_PAIR, "holds", "learnt_step")
        is_private, sure = pl.col("learnt_step").is_not_null(), pl.col("sure")
        is_spying = pl.col("inside") & pl.col("learnt_step").eq_missing(pl.col("changed_step"))
        return (
            self._with_sight(self.slots.join(self.characters, on="room"))
            .join(private, on=_PAIR, how="left")
            .with_columns(holds=pl.when(is_private).then("holds").otherwise("seen"))
            .with_columns(
                believes=is_private | pl.col("seen_step").is_not_null(),
                knows=is_spying | (sure & pl.col("holds").eq_missing(pl.col("truth"))),
            )
        )

    def counts(self) -> pl.LazyFrame:
        """One row per slot and character: the transitions that it could follow."""
        every = tallies(self._last, "room", "character", "seq")
        totals = last_by(every.select(*_SLOT, *TOTALS.values(), "seq"), *_SLOT)
        return (
            self.slots.join(totals, on=_SLOT)
            .join(self.characters, on="room")
            .join(last_by(every, *_PAIR), on=_PAIR, how="left", suffix="_then")
            .with_columns(map(_count, TRANSITIONS))
        )

    def _last_seen(self) -> pl.LazyFrame:
        """What those saw last who are not sure any more."""
        contents = (
            self.rows.filter(IS_CHANGE)
            .select(*_SLOT, seen_step="step", seen=self._content)
            .join(self.slots, on=_SLOT)
        )
        latest = pl.concat([self._last.filter(IS_DOOR), self._misses])
        latest = latest.with_columns(is_outside=pl.col("type") == "leave")
        return (
            tallies(latest, "room", "character", "is_outside", "step")
            .drop(*TOTALS.values(), *TRANSITIONS)
            .join(contents, on=(*_SLOT, "seen_step"))
            .filter(pl.col("is_outside") | (pl.col("step") >= pl.col("changed_step")))
        )

    def _with_sight(self, pairs: pl.LazyFrame) -> pl.LazyFrame:
        """Adds whether each character is `sure` of each slot, and what it has `seen`, and when."""
        misses = self._misses.select(*_PAIR, changed_step="step", missed=True)
        seen = self._last_seen().select(*_PAIR, "seen_step", "left_step", "seen")
        sure = pl.col("inside").fill_null(False) & self.shown("door_step", "changed_step", "missed")
        return (
            pairs.join(misses, on=(*_PAIR, "changed_step"), how="left")
            .join(seen, on=_PAIR, how="left")
            .with_columns(
                sure=sure,
                seen=pl.when(sure).then("truth").otherwise("seen"),
                seen_step=pl.when(sure).then("changed_step").otherwise("seen_step"),
            )
        )

    def _private(self) -> pl.DataFrame:
        """What a character was told or spied, unless it has seen the slot since."""
        news = (
            last_by(private_news(self.rows), "room", "character", self.name)
            .select("room", "character", self.name, holds=self._content, learnt_step="step")
            .join(self.slots, on=("room", self.name))
            .collect()
        )
        if news.is_empty():  # as is usual, and the rest costs people x slots
            return news
        entries = self.rows.filter(type="enter").group_by("room", "character")
        pairs = (
            news.lazy()
            .join(self.characters, on=("room", "character"), how="left")
            .join(entries.agg(entered_step=pl.max("step")), on=("room", "character"), how="left")
        )
        looks = ["seen_step", "entered_step"] if self.rules.containers == "open" else ["seen_step"]
        is_newer = pl.col("learnt_step") > pl.max_horizontal(0, *looks)
        return self._with_sight(pairs).filter(is_newer).collect()


def _count(transition: str) -> pl.Expr:
    """What was settled at the door, plus what the character has been able to notice since."""
    total = TOTALS[transition]
    since = pl.col(total) - pl.col(f"{total}_then").fill_null(0)
    notices = pl.col("inside") | (transition == "knowledge_lost")
    return pl.col(transition).fill_null(0) + pl.when(notices).then(since).otherwise(0)
