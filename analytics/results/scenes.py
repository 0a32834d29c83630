"""Who knows what: labels and counts, derived from each character's last rows."""

import polars as pl

from beliefwax.analytics.ledgers import Aggregate, Ledgers, last_by
from beliefwax.analytics.query import Query, Result
from beliefwax.schemas.scenes import TRANSITIONS

_TOTALS = {name: f"total_{name.partition('_')[2]}" for name in TRANSITIONS}
_TALLY = (*_TOTALS.values(), *TRANSITIONS, "seen_step", "left_step")
_PLACE = ("room", "container")


def _latest_scene(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Of the latest scene under each room's name, the rows that still matter.

    Those are the first, the last about each character and container, and those that a belief
    points back to.
    """
    rows = rows.select(pl.exclude("id", "time", "seen_time", "source", "partition", "offset"))
    opens = pl.col("step") == 1
    scene = rows.select("room", "step", "character", "slot", "seq").filter(
        pl.col("seq") >= pl.col("seq").filter(opens).max().over("room").fill_null(0)
    )
    last = scene.group_by("room", "character", "slot").agg(pl.col("seq").max())
    believed = (
        _tallies(rows.join(last, on="seq", how="semi"))
        .unpivot(["seen_step", "left_step"], index="room", value_name="step")
        .join(scene, on=("room", "step"))
    )
    kept = pl.concat(part.select("seq") for part in (scene.filter(opens), last, believed))
    return rows.join(kept, on="seq", how="semi")


SCENES = Aggregate("scenes", "scene_updates", _latest_scene)


def _tallies(rows: pl.LazyFrame) -> pl.LazyFrame:
    """One row per event and container."""
    return (
        rows.with_columns(pl.col("tallies").str.json_decode(pl.List(pl.List(pl.Int64))))
        .with_columns(index=pl.int_ranges(pl.col("tallies").list.len()))
        .explode("tallies", "index", empty_as_null=False, keep_nulls=False)
        .select(
            *("room", "character", "seq", pl.coalesce("slot", "index")),
            *(
                pl.col("tallies").list.get(at, null_on_oob=True).alias(name)
                for at, name in enumerate(_TALLY)
            ),
        )
    )


def _scenes(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    return query.matching(query.reduced(ledgers, SCENES), "room")


def _minds(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """One row per room, container and character: the truth, what it holds, and its counts."""
    rows = _scenes(ledgers, query)
    rooms = rows.group_by("room").agg(closed=(pl.col("type") == "close").any())
    last = last_by(rows, "room", "character", "slot")
    characters = last.drop_nulls("character").select(
        "room", "character", "seat", inside=pl.col("type") == "enter", door_step="step"
    )
    containers = query.matching(last.drop_nulls("slot"), "container").select(
        *_PLACE, "slot", "item", changed_step="step"
    )
    tallies = _tallies(last)
    totals = last_by(tallies.select("room", "slot", *_TOTALS.values(), "seq"), "room", "slot")
    contents = rows.drop_nulls("slot").select("room", "slot", seen_step="step", holds="item")
    sure = pl.col("inside") & _shown(ledgers, "door_step", "changed_step")
    return (
        containers.join(totals, on=("room", "slot"))
        .join(characters, on="room")
        .join(rooms, on="room")
        .join(tallies, on=("room", "slot", "character"), how="left", suffix="_then")
        .join(contents, on=("room", "slot", "seen_step"), how="left")
        .select(
            *(*_PLACE, "character", "seat", "door_step", "left_step", "item", "closed"),
            *map(_count, TRANSITIONS),
            sure=sure,
            believes=pl.col("seen_step").is_not_null(),
            holds=pl.when(sure).then("item").otherwise("holds"),
            seen_step=pl.when(sure).then("changed_step").otherwise("seen_step"),
        )
    )


def _shown(ledgers: Ledgers, entered: str, changed: str) -> pl.Expr:
    """Whether a stay that began at one step showed the content that came at another."""
    return (pl.col(entered) < pl.col(changed)) | (ledgers.rules.scenes.containers == "open")


def _onlookers(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """Who was inside at each leaving, and since when."""
    return (
        _scenes(ledgers, query)
        .drop_nulls("entered")
        .select("room", pl.col("entered").str.json_decode(pl.List(pl.Int64)), left_step="step")
        .with_columns(viewer_seat=pl.int_ranges(pl.col("entered").list.len()))
        .explode("entered", "viewer_seat")
        .filter(pl.col("entered") > 0)
    )


def _count(transition: str) -> pl.Expr:
    """What was settled at the door, plus what the character has been able to notice since."""
    total = _TOTALS[transition]
    since = pl.col(total) - pl.col(f"{total}_then").fill_null(0)
    notices = pl.col("inside") | (transition == "knowledge_lost")
    return pl.col(transition).fill_null(0) + pl.when(notices).then(since).otherwise(0)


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
    saw_together = _shown(ledgers, "door_step", "viewer_seen_step")
    saw_it_leave = pl.col("entered").is_not_null() & _shown(ledgers, "entered", "seen_step")
    can_judge = ~sure & pl.col("viewer_sure") & saw_it_leave
    state = (
        pl.when(is_self & sure)
        .then(pl.lit("KNOWS_X"))
        .when(is_self & pl.col("believes"))
        .then(pl.lit("BELIEVES_X"))
        .when(sure & saw_together)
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
        .join(_onlookers(ledgers, query), on=("room", "left_step", "viewer_seat"), how="left")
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
