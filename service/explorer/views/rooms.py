"""All rooms, and one room step by step."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.excerpt import Excerpt
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query
from beliefwax.analytics.report import parts as report
from beliefwax.analytics.report.parts import Cell, Panel, Section, counts, label, table
from beliefwax.analytics.results import scenes
from beliefwax.analytics.results.rooms import Rooms
from beliefwax.analytics.results.scene_rows import SCENES
from beliefwax.service.explorer.links import address
from beliefwax.service.explorer.moments import whole_number
from beliefwax.service.explorer.views.scene import (
    PEOPLE_SHOWN,
    events_of,
    latest_slots,
    minds_of,
    scene,
)
from beliefwax.service.explorer.visit import Heading, Part, View, Visit

_LEDGER = SCENES.ledger
_FALSE_BELIEFS = 1000


def parts(visit: Visit) -> Iterator[Part]:
    if "room" in visit.given:
        yield from _room(visit, visit.given["room"])
        return
    yield Heading("Rooms", "Who saw what, and who is now wrong about where things are.")
    survey = visit.survey()
    rooms = (
        visit.ledgers.present(SCENES)
        .group_by("room")
        .agg(
            people=pl.col("character").drop_nulls().n_unique(),
            steps=pl.max("step"),
            closed=(pl.col("type") == "close").any(),
        )
        .sort("closed", "room")
        .collect()
    )
    wrong, total = scenes.first_false_beliefs(visit.ledgers, _FALSE_BELIEFS)
    about, absent = ("item", "(nowhere)") if "item" in wrong else ("container", "(empty)")
    mistakes = table(
        "Who is wrong about where things are, open rooms first",
        wrong.with_columns(pl.col("holds", "truth").fill_null(absent)),
        *("room", "subject", about, "holds", "truth"),
        note=f"This lists {wrong.height:,} of {total:,}." * (total > wrong.height),
    )
    yield Section("wrong", "False beliefs", survey.command("query", "false-beliefs"), [mistakes])
    every = table("Each room's latest scene, open ones first", rooms, *rooms.columns, most=12)
    yield Section("rooms", "Every room", "", [every])


def _room(visit: Visit, room: str) -> Iterator[Part]:
    heading = Heading(label(room), see=(("All rooms", address("rooms")),))
    yield heading
    ledgers = visit.about(_LEDGER, "room", (room,)).ledgers
    if (events := events_of(ledgers)).is_empty():
        raise visit.missing(
            "room", room, visit.now.present(SCENES).select("room").collect()["room"]
        )
    asked = whole_number("step", visit.given.get("step", str(events.height)))
    step = min(max(1, asked), events.height)
    last = events["seq"][step - 1]
    then = Excerpt(ledgers, {_LEDGER: lambda rows: rows.filter(pl.col("seq") <= last)})
    state = Rooms(then.present(SCENES), ledgers.rules.scenes)
    people, minds = state.characters.sort("seat").collect(), minds_of(state)
    wrong = minds.filter(verdict="is wrong").height
    facts = counts({"step": events.height, "character": people.height, "false belief": wrong})
    yield heading._replace(facts=tuple(facts))
    yield scene(state, events, step, people, minds)
    if minds.height:
        yield Section("minds", "Minds at this step", "", [*_tables(then, state, people, minds)])


def _tables(
    then: Ledgers, state: Rooms, people: pl.DataFrame, minds: pl.DataFrame
) -> Iterator[Panel]:
    slots = latest_slots(state)[state.name].to_list()
    shown = tuple(people["character"].head(PEOPLE_SHOWN))
    is_cut = minds.height > len(slots) * len(shown)
    if is_cut:
        absent = "(nowhere)" if state.name == "item" else "(empty)"
        own = minds.with_columns(
            pl.col("truth").fill_null(absent),
            holds=pl.when("believes").then(pl.col("holds").fill_null(absent)),
        )
        columns = ("character", "inside", state.name, "holds", "truth", "verdict")
        yield table("What each believes", own, *columns, most=12)
    query = Query({state.name: tuple(slots), "viewer": shown, "subject": shown})
    labels = scenes.epistemics(then, query).select(state.name, "viewer", "subject", "state")
    states = {row[:3]: row[3] for row in labels.collect().rows()}

    def matrix(slot: str) -> report.View:
        rows = [[Cell(label(a)), *(_label(states[slot, a, b]) for b in shown)] for a in shown]
        return report.View([Cell("viewer"), *(Cell(label(name)) for name in shown)], rows)

    about = f"each {state.name}" if slots[1:] else f"the {label(slots[0])}"
    yield Panel(
        "What each can tell of the others",
        f"A row's label for a column's mind, about {about}."
        + " This has those who are shown above; the result epistemics has all." * is_cut,
        {label(slot): matrix(slot) for slot in slots},
    )


def _label(state: str) -> Cell:
    return Cell(state, "bad" if state == "BELIEVES_FALSE" else "name")


VIEW = View(
    parts,
    (_LEDGER,),
    ("room", "step"),
    "Nothing has happened in any room yet. Post events to /v1/events/scenes.",
)
