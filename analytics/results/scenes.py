"""Who knows what: labels and counts, derived from each character's last rows."""

from collections.abc import Iterable, Iterator

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results.rooms import SCENES, Rooms, few_at_a_time, shown
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.scenes import TRANSITIONS, SceneRules

MAX_ROWS = 2_000_000
ROWS_PER_UPDATE = 20
"""A store with many updates may have this many rows for each, even past `MAX_ROWS`."""

_PLACE = ("room", "container")
_LABELS_AT_ONCE = 250_000


def _scenes(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    return query.matching(query.reduced(ledgers, SCENES), "room").collect().lazy()


def _check_size(ledgers: Ledgers, name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        updates = ledgers.scan(SCENES.ledger).select(pl.len()).collect().item()
        if rows > (limit := max(MAX_ROWS, ROWS_PER_UPDATE * updates)):
            person = "--subject" if name == "false-beliefs" else "--viewer"
            raise BeliefwaxError(
                f"{name}: over the limit of {limit:,} rows; "
                f"`beliefwax query {name}` gives a part with --room, --container or {person}"
            )


def _combinations(rows: pl.LazyFrame, query: Query, *people: str) -> int:
    """How many rows a result has that pairs each container with these people."""
    size = pl.lit(1, pl.Int64)
    for name, column in (("container", "container"), *((each, "character") for each in people)):
        values = pl.col(column).drop_nulls()
        if name in query.where:
            values = values.filter(values.is_in(list(query.where[name])))
        size *= values.n_unique()
    return int(rows.group_by("room").agg(size=size).select(pl.sum("size")).collect().item())


def _onlookers(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Who was inside at each leaving, and since when."""
    return (
        rows.drop_nulls("entered")
        .select("room", pl.col("entered").str.json_decode(pl.List(pl.Int64)), left_step="step")
        .with_columns(viewer_seat=pl.int_ranges(pl.col("entered").list.len()))
        .explode("entered", "viewer_seat")
        .filter(pl.col("entered") > 0)
    )


def _label(rules: SceneRules) -> pl.Expr:
    sure, is_self = pl.col("sure"), pl.col("viewer") == pl.col("subject")
    # Two are sure together exactly when one change is shown to both.
    saw_together = shown(rules, "door_step", "viewer_seen_step")
    saw_it_leave = pl.col("entered").is_not_null() & shown(rules, "entered", "seen_step")
    can_judge = ~sure & pl.col("viewer_sure") & saw_it_leave
    return (
        pl.when(is_self & sure)
        .then(pl.lit("KNOWS_X"))
        .when(is_self & pl.col("believes"))
        .then(pl.lit("BELIEVES_X"))
        .when(sure & saw_together)
        .then(pl.lit("KNOWS_TRUTH"))
        .when(can_judge & pl.col("holds").eq_missing(pl.col("truth")))
        .then(pl.lit("BELIEVES_TRUTH"))
        .when(can_judge)
        .then(pl.lit("BELIEVES_FALSE"))
        .otherwise(pl.lit("UNKNOWN"))
    )


def _labels(rooms: Rooms, query: Query) -> Iterator[pl.DataFrame]:
    rows, rules = rooms.rows, rooms.rules
    held = query.matching(rooms.minds(), "container").collect().lazy()
    subjects = query.matching(held.rename({"character": "subject"}), "subject")
    viewers = held.select(
        *_PLACE,
        viewer="character",
        viewer_seat="seat",
        viewer_sure="sure",
        viewer_seen_step="seen_step",
    )
    ordered = query.matching(viewers, "viewer").sort(*_PLACE, "viewer").collect()
    onlookers = _onlookers(rows).collect().lazy()
    people = rows.select(pl.col("seat").max()).collect().item() or 0
    step = _LABELS_AT_ONCE // (people + 1)
    for start in range(0, ordered.height or 1, step):
        yield (
            ordered.slice(start, step)
            .lazy()
            .join(subjects, on=_PLACE)
            .join(onlookers, on=("room", "left_step", "viewer_seat"), how="left")
            .select(
                *(*_PLACE, "viewer", "subject", _label(rules).alias("state"), "holds"),
                *("truth", "closed"),
            )
            .sort(*_PLACE, "viewer", "subject")
            .collect()
        )


def _stacked(parts: Iterable[pl.DataFrame]) -> pl.LazyFrame:
    return pl.concat(parts, rechunk=False).lazy()


def epistemics(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    rows, rules = _scenes(ledgers, query), ledgers.rules.scenes
    _check_size(ledgers, "epistemics", _combinations(rows, query, "viewer", "subject"))
    return _stacked(part for some in few_at_a_time(rows, rules) for part in _labels(some, query))


def transitions(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    rows, key = _scenes(ledgers, query), (*_PLACE, "viewer")
    _check_size(ledgers, "transitions", _combinations(rows, query, "viewer"))
    return _stacked(
        query.matching(some.counts().rename({"character": "viewer"}))
        .select(*key, *TRANSITIONS, "closed")
        .sort(key)
        .collect()
        for some in few_at_a_time(rows, ledgers.rules.scenes)
    )


def _wrong(ledgers: Ledgers, query: Query) -> Iterator[pl.DataFrame]:
    for some in few_at_a_time(_scenes(ledgers, query), ledgers.rules.scenes):
        subjects = some.beliefs().rename({"character": "subject"})
        yield (
            query.matching(subjects)
            .filter(pl.col("holds").ne_missing(pl.col("truth")))
            .select(*_PLACE, "subject", "holds", "truth", "closed")
            .collect()
        )


def false_beliefs(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    parts = []
    for part in _wrong(ledgers, query):
        parts.append(part.sort(*_PLACE, "subject"))
        _check_size(ledgers, "false-beliefs", sum(map(len, parts)))
    return _stacked(parts)


def first_false_beliefs(ledgers: Ledgers, most: int) -> tuple[pl.DataFrame, int]:
    """The first few, those of open rooms before others, and how many there are. It has no limit."""
    order, firsts, total = ("closed", *_PLACE, "subject"), [], 0
    for part in _wrong(ledgers, Query()):
        firsts.append(part.bottom_k(most, by=order))
        total += part.height
    return pl.concat(firsts).sort(order).head(most), total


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
