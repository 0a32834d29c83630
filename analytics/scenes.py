"""Who knows what: labels and counts, derived from each character's last rows."""

import polars as pl

from beliefwax.analytics.ledgers import Ledgers, Reduction, last_by
from beliefwax.analytics.query import Query, Result
from beliefwax.schemas.scenes import TRANSITIONS

_TOTALS = {name: f"total_{name.partition('_')[2]}" for name in TRANSITIONS}
_PLACE = ("room", "container")


def _latest_scene(rows: pl.LazyFrame) -> pl.LazyFrame:
    """The rows that still matter, of the latest scene under each room's name."""
    opens = pl.col("step") == 1
    kept = last_by(
        rows.select(pl.exclude("id", "time", "seen_time", "source", "partition", "offset"))
        .with_columns(opens=opens),
        *_PLACE,
        "character",
        "left_sure",
        "opens",
    )  # fmt: skip
    opening = pl.col("seq").filter("opens").max().over("room")
    return kept.filter(pl.col("seq") >= opening.fill_null(0))


SCENES = Reduction("scenes", "scene_updates", _latest_scene)


def _minds(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """One row per room, container and character: the truth, what it holds, and its counts."""
    rows = query.matching(query.reduced(ledgers, SCENES), "room")
    rooms = rows.group_by("room").agg(closed=(pl.col("type") == "close").any())
    at_door = rows.filter(pl.col("character").is_not_null())
    characters = last_by(at_door, "room", "character").select(
        "room", "character", "seat", inside=pl.col("type") == "enter", door_step="step"
    )
    of_containers = query.matching(rows.filter(pl.col("container").is_not_null()), "container")
    containers = last_by(of_containers, *_PLACE).select(
        *_PLACE, "item", "changed_step", "sure", *_TOTALS.values()
    )
    key = (*_PLACE, "character")
    settled = last_by(at_door, *key).select(
        *key, *TRANSITIONS, pl.col(*_TOTALS.values()).name.suffix("_then")
    )
    carried = last_by(at_door.filter("left_sure"), *key).select(
        *key, holds="item", seen_step="changed_step", witnesses="sure"
    )
    sure = _has_seat("sure", "seat")
    return (
        containers.join(characters, on="room")
        .join(rooms, on="room")
        .join(settled, on=key, how="left")
        .join(carried, on=key, how="left")
        .select(
            *key,
            *("seat", "door_step", "item", "witnesses", "closed"),
            *map(_count, TRANSITIONS),
            sure=sure,
            believes=pl.col("seen_step").is_not_null(),
            holds=pl.when(sure).then("item").otherwise("holds"),
            seen_step=pl.when(sure).then("changed_step").otherwise("seen_step"),
        )
    )


def _count(transition: str) -> pl.Expr:
    """What was settled at the door, plus what the character has been able to notice since."""
    total = _TOTALS[transition]
    since = pl.col(total) - pl.col(f"{total}_then").fill_null(0)
    notices = pl.col("inside") | (transition == "knowledge_lost")
    return pl.col(transition).fill_null(0) + pl.when(notices).then(since).otherwise(0)


def _has_seat(digits: str, seat: str) -> pl.Expr:
    return pl.col(digits).str.slice(pl.col(seat), 1).eq_missing("1")


def epistemics(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    minds = _minds(ledgers, query)
    viewers = minds.select(
        *_PLACE,
        viewer="character",
        viewer_seat="seat",
        viewer_sure="sure",
        viewer_seen_step="seen_step",
    )
    subjects = minds.rename({"character": "subject"})
    sure, is_self = pl.col("sure"), pl.col("viewer") == pl.col("subject")
    # Two are sure together exactly when one change is shown to both.
    saw_together = pl.col("viewer_seen_step") > pl.col("door_step")
    can_judge = ~sure & pl.col("viewer_sure") & _has_seat("witnesses", "viewer_seat")
    state = (
        pl.when(is_self & sure)
        .then(pl.lit("KNOWS_X"))
        .when(is_self & pl.col("believes"))
        .then(pl.lit("BELIEVES_X"))
        .when(sure & (saw_together | (ledgers.rules.scenes.containers == "open")))
        .then(pl.lit("KNOWS_TRUTH"))
        .when(can_judge & pl.col("holds").eq_missing(pl.col("item")))
        .then(pl.lit("BELIEVES_TRUTH"))
        .when(can_judge)
        .then(pl.lit("BELIEVES_FALSE"))
        .otherwise(pl.lit("UNKNOWN"))
    )
    return (
        query.matching(viewers, "viewer")
        .join(query.matching(subjects, "subject"), on=_PLACE)
        .select(
            *_PLACE,
            "viewer",
            "subject",
            state.alias("state"),
            "holds",
            truth="item",
            closed="closed",
        )
        .sort(*_PLACE, "viewer", "subject")
    )


def transitions(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    viewers = _minds(ledgers, query).rename({"character": "viewer"})
    key = (*_PLACE, "viewer")
    return query.matching(viewers).select(*key, *TRANSITIONS, "closed").sort(key)


def false_beliefs(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    subjects = _minds(ledgers, query).rename({"character": "subject"})
    return (
        query.matching(subjects)
        .filter("believes", pl.col("holds").ne_missing(pl.col("item")))
        .select(*_PLACE, "subject", "holds", truth="item", closed="closed")
        .sort(*_PLACE, "subject")
    )


def _names(ledgers: Ledgers) -> pl.LazyFrame:
    return ledgers.present(SCENES).select(*_PLACE, viewer="character", subject="character")


RESULTS = (
    Result(
        "epistemics",
        "One row per room, container, viewer and subject: the viewer's label for the subject, "
        "beside what the subject holds and the truth.",
        epistemics,
        (*_PLACE, "viewer", "subject"),
        ("as_of",),
        _names,
    ),
    Result(
        "transitions",
        "One row per room, container and viewer: the changes of knowledge that it could follow.",
        transitions,
        (*_PLACE, "viewer"),
        ("as_of",),
        _names,
    ),
    Result(
        "false-beliefs",
        "One row per character who is wrong about a container, whether or not anybody can tell.",
        false_beliefs,
        (*_PLACE, "subject"),
        ("as_of",),
        _names,
    ),
)
