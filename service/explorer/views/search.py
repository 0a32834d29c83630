"""Any name in the store, by a part of it."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.report import parts as report
from beliefwax.analytics.report.parts import Cell, Panel, Section, cell, first_of, label
from beliefwax.analytics.results.memory import entity_names
from beliefwax.analytics.results.moment import READINGS, cached
from beliefwax.analytics.results.places import latest_beliefs
from beliefwax.analytics.results.tools import CALLS
from beliefwax.service.explorer.links import LONGEST_LINKED, address
from beliefwax.service.explorer.moments import CLOCKS
from beliefwax.service.explorer.visit import Heading, Part, View, Visit

_LEADS = {
    "place": ("places", "place"),
    "agent": ("agents", "agent"),
    "engineer": ("escalations", "engineer"),
    "repository": ("escalations", "repo"),
    "kind of question": ("escalations", "kind"),
    "session that asked": ("escalations", "session"),
    "tool": ("tools", "tool"),
    "command": ("tools", "command"),
    "file": ("tools", "file"),
    "session with tool calls": ("tools", "session"),
    "repository with tool calls": ("tools", "repo"),
    "engineer with tool calls": ("tools", "engineer"),
    "room": ("rooms", "room"),
    "entity": ("memory", "entity"),
    "character": ("rooms", "room"),
    "item": ("rooms", "room"),
    "container": ("rooms", "room"),
    "module, skill or peer": ("health", "agent"),
}
"""By the sort of name, its view and that view's parameter. The order breaks ties."""


def parts(visit: Visit) -> Iterator[Part]:
    text = visit.given.get("q", "").strip()
    yield Heading(f"Names with “{label(text)}”" if text else "Search")
    if not text:
        return
    name, wanted = pl.col("name"), text.lower()
    found = pl.concat(
        rows.filter(name.str.to_lowercase().str.contains(wanted, literal=True))
        .unique()
        .select("name", "within", sort=pl.lit(sort, pl.Enum(list(_LEADS))))
        for sort, rows in _names(visit.ledgers)
    )
    is_exact = name.str.to_lowercase() == wanted
    order = (
        ~is_exact,
        pl.col("within").is_not_null(),
        name.str.len_chars(),
        "sort",
        name,
        "within",
    )
    rows = found.unique().sort(order).collect()
    yield Section("names", "", "", [first_of(rows, _panel, 20)])


def _names(ledgers: Ledgers) -> Iterator[tuple[str, pl.LazyFrame]]:
    """Each `name`, and the room or agent that it lies `within` if it has no view of its own."""

    def of(rows: pl.LazyFrame, column: str, within: str | None = None) -> pl.LazyFrame:
        return rows.select(name=column, within=within or pl.lit(None, pl.String))

    for column in ("place", "agent"):
        yield column, of(ledgers.names_in(latest_beliefs(ledgers), column), column)
    groups = pl.LazyFrame({"group": list(ledgers.rules.query.groups)}, {"group": pl.String})
    yield "place", of(groups, "group")
    lines = partial(of, ledgers.whole("queen_lines"))
    yield from (("engineer", lines("engineer")), ("repository", lines("repo")))
    yield from (("kind of question", lines("kind")), ("session that asked", lines("session")))
    calls = ledgers.present(CALLS)
    for sort, (path, column) in _LEADS.items():
        if path == "tools" and column != "file":
            yield sort, of(calls, column)
    yield "file", of(calls.select(pl.col("files").explode()), "files")
    scenes = ledgers.whole("scene_updates")
    yield "room", of(scenes, "room")
    yield from ((each, of(scenes, each, "room")) for each in ("character", "item", "container"))
    yield "character", of(scenes, "speaker", "room")
    for column in ("heard_by", "spied_by"):  # these need never have entered
        yield "character", of(scenes.select("room", column).explode(column), column, "room")
    yield from ((column, of(entity_names(ledgers), column)) for column in ("agent", "entity"))
    vitals = ledgers.present(cached(ledgers, READINGS))
    yield "agent", of(vitals, "agent")
    yield "module, skill or peer", of(vitals, "name", "agent")


def _panel(found: pl.DataFrame) -> Panel:
    rows = []
    for name, within, sort in found.rows():
        (path, parameter), key = _LEADS[sort], within or name
        link = address(path, **{parameter: key}) if len(key) <= LONGEST_LINKED else ""
        rows.append([cell(name)._replace(link=link), Cell(sort), cell(within)])
    headings = [Cell("name"), Cell("what it is"), Cell("in")]
    return Panel("The closest first", "", {"": report.View(headings, rows)})


VIEW = View(
    parts,
    tuple(CLOCKS["as_of"]),
    ("q",),
    "No name has that in it. Try a part of the name of a place, agent, room, entity, engineer, "
    "tool or file.",
)
