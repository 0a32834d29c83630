"""Nested beliefs: where A thinks that B thinks that C thinks an item is.

A chain believes the last sighting whose audience held all of its members. So no state is kept for
chains: a query replays the room's rows for the one chain that it asks about.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, Result, unknown
from beliefwax.analytics.results.scene_rows import IS_CHANGE, IS_DOOR, latest_scene
from beliefwax.analytics.warnings import log
from beliefwax.schemas.scenes import SceneRules
from beliefwax.schemas.wording import counted

_PEOPLE = ("missed_by", "spied_by", "heard_by", "doubted_by")
_WHY = ("type", "step", "time", "source", "partition", "offset")


class _Row(NamedTuple):
    room: str
    seq: int
    type: str
    character: str
    container: str | None
    item: str | None
    speaker: str | None
    missed_by: list[str]
    spied_by: list[str]
    heard_by: list[str]
    doubted_by: list[str]


class _Chain:
    """What one chain makes of one scene. A slot is a container, or with many, an item."""

    def __init__(self, names: tuple[str, ...], rules: SceneRules) -> None:
        self._names = [name for name, _ in groupby(names)]  # everybody knows their own mind
        self._members = set(names)
        # Others cannot reason about what a spy saw, so only the outermost may be one.
        self._may_spy = set(self._names[:1]) - set(self._names[1:])
        self._is_open, self._is_many = rules.containers == "open", rules.capacity == "many"
        self._inside: set[str] = set()
        self._truth: dict[str | None, tuple[str | None, set[str]]] = {}
        """By slot, its content and the members who have not seen that; the newest last."""
        self._held: dict[str | None, tuple[str | None, int]] = {}
        """By slot, the content that the chain believes and the row behind that; the newest last."""
        self._gone: dict[str | None, tuple[None, int]] = {}
        """The items that the chain has seen leave a container."""

    def follow(self, row: _Row) -> None:
        slot, content = (row.item, row.container) if self._is_many else (row.container, row.item)
        if row.type == "enter":
            self._enter(row)
        elif row.type == "leave":
            self._inside.discard(row.character)
        elif row.type == "tell":
            self._truth.setdefault(slot, (None, set()))  # a look shows that nothing is there
            if self._is_swayed(row):
                self._believe(slot, content, row.seq)
        else:
            audience = self._inside.difference(row.missed_by, row.spied_by)
            unaware = self._members - audience - self._may_spy.intersection(row.spied_by)
            self._truth.pop(slot, None)
            self._truth[slot] = content, unaware
            if not unaware:
                self._believe(slot, content, row.seq)

    def places(self) -> dict[str | None, tuple[str | None, int]]:
        """By item, its container and the row behind that belief."""
        if self._is_many:
            return self._held
        return self._gone | {item: (slot, seq) for slot, (item, seq) in self._held.items()}

    def _enter(self, row: _Row) -> None:
        self._inside.add(row.character)
        for slot, (content, unaware) in self._truth.items() if self._is_open else ():
            unaware.discard(row.character)
            if not unaware and self._inside == self._members:
                self._believe(slot, content, row.seq)

    def _is_swayed(self, tell: _Row) -> bool:
        match self._names:
            case [speaker, hearer] if speaker == tell.speaker:
                return hearer in tell.heard_by
            case [hearer, *rest] if rest in ([], [tell.speaker]):
                return hearer in tell.heard_by + tell.spied_by and hearer not in tell.doubted_by
        return False

    def _believe(self, slot: str | None, content: str | None, seq: int) -> None:
        if slot in self._held:
            self._gone[self._held.pop(slot)[0]] = None, seq
        self._held[slot] = content, seq


def whereabouts(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    scene = latest_scene(query.matching(query.prefix(ledgers, "scene_updates"), "room"))
    _warn_of_strangers(scene, query.chain)
    items = query.matching(scene.select("room", "item").drop_nulls().unique(), "item")
    believed = pl.LazyFrame(
        _replay(scene.join(items, on="room", how="semi"), query, ledgers.rules.scenes),
        {"room": pl.String, "item": pl.String, "container": pl.String, "seq": pl.Int64},
        orient="row",
    )
    if query.chain:
        believed = _certain(believed, scene, ledgers)
    chain = pl.lit(list(query.chain), pl.List(pl.String)).alias("chain")
    rows = items.join(believed, on=("room", "item"), how="left")
    rows = rows.select("room", "item", chain, "container", "seq")
    if query.why:
        events = scene.select("seq", pl.col("id").alias("event"), *_WHY)
        rows = rows.join(events, on="seq", how="left")
    return rows.drop("seq").sort("room", "item")


def _replay(
    scene: pl.LazyFrame, query: Query, rules: SceneRules
) -> Iterator[tuple[str, str | None, str | None, int]]:
    is_member = IS_DOOR & pl.col("character").is_in(list(query.chain))
    rows = scene.filter(IS_CHANGE | is_member | ((pl.col("type") == "tell") & bool(query.chain)))
    if not (query.chain or query.why):  # the truth is in each slot's last row
        rows = rows.filter(pl.col("seq") == pl.max("seq").over("room", "slot"))
    ordered = rows.with_columns(pl.col(_PEOPLE).fill_null([])).select(_Row._fields)
    for room, own in groupby(ordered.sort("room", "seq").collect().iter_rows(), itemgetter(0)):
        chain = _Chain(query.chain, rules)
        for row in own:
            chain.follow(_Row(*row))
        yield from ((room, item, *place) for item, place in chain.places().items())


def _certain(believed: pl.LazyFrame, scene: pl.LazyFrame, ledgers: Ledgers) -> pl.LazyFrame:
    """Less the beliefs that rest on a part of a story which was pruned, and may be out of date."""
    if (summary := ledgers.summary("scene_updates")) is None:
        return believed
    sparse = summary.filter("is_sparse").join(scene, on="seq", how="semi")
    if rooms := sparse.select(pl.col("room").n_unique()).collect().item():
        log.warning(
            "The early events of %s were pruned, so there an item has no container unless a later "
            "event tells what this chain believes.",
            counted(rooms, "room"),
        )
    return believed.join(sparse, on="seq", how="anti")


def _warn_of_strangers(scene: pl.LazyFrame, chain: tuple[str, ...]) -> None:
    if chain:
        columns = ("character", "speaker", *_PEOPLE)
        people = pl.concat(scene.select(name=pl.col(each).explode()).unique() for each in columns)
        known = people.drop_nulls().unique().sort("name").collect()["name"]
        for name in dict.fromkeys(chain):
            if name not in known:
                log.warning("%s", unknown("character", name, known))


RESULTS = (
    Result(
        "whereabouts",
        "One row per room and item: where it is, or with `--chain A,B` where A thinks that B "
        "thinks it is. `--why` names the event behind that.",
        whereabouts,
        ("room", "item"),
        ("chain", "why", "as_of"),
        lambda ledgers: ledgers.whole("scene_updates").select("room", "item"),
    ),
)
