"""Who knows what: labels and counts, derived from each character's last rows."""

from collections.abc import Iterable, Iterator

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results.rooms import Rooms
from beliefwax.analytics.results.scene_rows import SCENES, named_in
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.scenes import TRANSITIONS

MAX_ROWS = 2_000_000
ROWS_PER_UPDATE = 20
"""A store with many updates may have this many rows for each, even past `MAX_ROWS`."""

_PLACE = ("room", "container", "item")
_LABELS_AT_ONCE = 250_000


def _rooms(ledgers: Ledgers, query: Query) -> Rooms:
    if "item" in query.where and ledgers.rules.scenes.capacity == "one":
        raise BeliefwaxError(
            '--item: rows are by container unless capacity is "many"; try --container'
        )
    rows = query.matching(query.reduced(ledgers, SCENES), "room")
    return Rooms(rows.collect().lazy(), ledgers.rules.scenes)


def _check_size(ledgers: Ledgers, name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        updates = ledgers.scan(SCENES.ledger).select(pl.len()).collect().item()
        updates += ledgers.manifest.pruned.rows.get(SCENES.ledger, 0)
        if rows > (limit := max(MAX_ROWS, ROWS_PER_UPDATE * updates)):
            person = "--subject" if name == "false-beliefs" else "--viewer"
            raise BeliefwaxError(
                f"{name}: over the limit of {limit:,} rows; "
                f"`beliefwax query {name}` gives a part with --room, --container or {person}"
            )


def _combinations(rooms: Rooms, query: Query, *people: str) -> int:
    """How many rows a result has that pairs each slot with these people."""
    parts = [query.matching(rooms.slots, *_PLACE)]
    parts += [query.matching(rooms.characters.rename({"character": each}), each) for each in people]
    sizes = pl.concat(part.group_by("room").len() for part in parts)
    products = sizes.group_by("room").agg(
        size=pl.col("len").cast(pl.Int64).product(), parts=pl.len()
    )
    return int(products.filter(parts=len(parts)).select(pl.sum("size")).collect().item())


def _onlookers(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Who was inside at each leaving, and since when."""
    return (
        rows.drop_nulls("entered")
        .select("room", pl.col("entered").str.json_decode(pl.List(pl.Int64)), left_step="step")
        .with_columns(viewer_seat=pl.int_ranges(pl.col("entered").list.len()))
        .explode("entered", "viewer_seat")
        .filter(pl.col("entered") > 0)
    )


def _unseen(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Who did not openly see the event at each step."""
    named = pl.concat(named_in(rows, column) for column in ("missed_by", "spied_by"))
    return named.select("room", "step", name="character", missed=True).unique()


def _label(rooms: Rooms) -> pl.Expr:
    sure, is_self = pl.col("sure"), pl.col("viewer") == pl.col("subject")
    # Two are sure together exactly when one change is shown to both.
    saw_together = rooms.shown("door_step", "viewer_seen_step", "subject_missed")
    saw_together |= rooms.rules.containers == "open"
    saw_it_leave = pl.col("entered").is_not_null() & rooms.shown("entered", "seen_step", "missed")
    can_judge = ~sure & pl.col("viewer_knows") & saw_it_leave
    return (
        pl.when(is_self & pl.col("knows"))
        .then(pl.lit("KNOWS_X"))
        .when(is_self & pl.col("believes"))
        .then(pl.lit("BELIEVES_X"))
        .when(sure & saw_together)
        .then(pl.lit("KNOWS_TRUTH"))
        .when(can_judge & pl.col("seen").eq_missing(pl.col("truth")))
        .then(pl.lit("BELIEVES_TRUTH"))
        .when(can_judge)
        .then(pl.lit("BELIEVES_FALSE"))
        .otherwise(pl.lit("UNKNOWN"))
    )


def _labels(rooms: Rooms, query: Query) -> Iterator[pl.DataFrame]:
    held = query.matching(rooms.minds(), *_PLACE).drop("missed").collect().lazy()
    subjects = query.matching(held.rename({"character": "subject"}), "subject")
    viewers = held.select(
        *("room", "slot", rooms.name),
        viewer="character",
        viewer_seat="seat",
        viewer_knows="knows",
        viewer_seen_step="seen_step",
    )
    order = ("room", rooms.name, "viewer")
    ordered = query.matching(viewers, "viewer").sort(order).drop(rooms.name).collect()
    onlookers, unseen = (part(rooms.rows).collect().lazy() for part in (_onlookers, _unseen))
    by_viewer = unseen.rename({"step": "seen_step", "name": "viewer"})
    by_subject = unseen.select("room", viewer_seen_step="step", subject="name", subject_missed=True)
    people = rooms.characters.select(pl.max("seat")).collect().item() or 0
    length = _LABELS_AT_ONCE // (people + 1)
    for start in range(0, ordered.height or 1, length):
        yield (
            ordered.slice(start, length)
            .lazy()
            .join(subjects, on=("room", "slot"))
            .join(onlookers, on=("room", "left_step", "viewer_seat"), how="left")
            .join(by_viewer, on=("room", "seen_step", "viewer"), how="left")
            .join(by_subject, on=("room", "viewer_seen_step", "subject"), how="left")
            .with_columns(state=_label(rooms))
            .select(*rooms.place, "viewer", "subject", "state", "holds", "truth", "closed")
            .sort(*order, "subject")
            .collect()
        )


def _stacked(parts: Iterable[pl.DataFrame]) -> pl.LazyFrame:
    return pl.concat(parts, rechunk=False).lazy()


def epistemics(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    rooms = _rooms(ledgers, query)
    _check_size(ledgers, "epistemics", _combinations(rooms, query, "viewer", "subject"))
    return _stacked(part for some in rooms.few_at_a_time() for part in _labels(some, query))


def transitions(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    rooms = _rooms(ledgers, query)
    _check_size(ledgers, "transitions", _combinations(rooms, query, "viewer"))
    return _stacked(
        query.matching(some.counts().rename({"character": "viewer"}))
        .select(*rooms.place, "viewer", *TRANSITIONS, "closed")
        .sort("room", rooms.name, "viewer")
        .collect()
        for some in rooms.few_at_a_time()
    )


def _wrong(rooms: Rooms, query: Query) -> Iterator[pl.DataFrame]:
    for some in rooms.few_at_a_time():
        subjects = query.matching(some.beliefs().rename({"character": "subject"}))
        yield subjects.filter(pl.col("holds").ne_missing(pl.col("truth"))).collect()


def false_beliefs(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    rooms, parts = _rooms(ledgers, query), []
    for part in _wrong(rooms, query):
        parts.append(part.sort("room", rooms.name, "subject"))
        _check_size(ledgers, "false-beliefs", sum(map(len, parts)))
    return _stacked(parts)


def first_false_beliefs(ledgers: Ledgers, most: int) -> tuple[pl.DataFrame, int]:
    """The first few, those of open rooms before others, and how many there are. It has no limit."""
    rooms, firsts, total = _rooms(ledgers, Query()), [], 0
    order = ("closed", "room", rooms.name, "subject")
    for part in _wrong(rooms, Query()):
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
