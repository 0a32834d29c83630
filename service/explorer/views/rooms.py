"""All rooms, and one room step by step."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from beliefwax.analytics.excerpt import Excerpt
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query
from beliefwax.analytics.report.parts import Panel, Section, counts, label, listed, table
from beliefwax.analytics.results import scenes
from beliefwax.analytics.results.rooms import Rooms
from beliefwax.analytics.results.scene_rows import IS_CHANGE, IS_DOOR, SCENES
from beliefwax.schemas.wording import counted
from beliefwax.service.explorer.links import address
from beliefwax.service.explorer.moments import whole_number
from beliefwax.service.explorer.visit import Heading, Part, Scene, View, Visit

_LEDGER = SCENES.ledger
_FALSE_BELIEFS = 1000
_STEPS_TOLD, _PEOPLE_SHOWN, _SLOTS_SHOWN = 15, 12, 6
_OTHERS = {"missed_by": "Missed by", "spied_by": "Spied by", "doubted_by": "Doubted by"}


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
    if (events := _events(ledgers)).is_empty():
        raise visit.missing(
            "room", room, visit.now.present(SCENES).select("room").collect()["room"]
        )
    asked = whole_number("step", visit.given.get("step", str(events.height)))
    step = min(max(1, asked), events.height)
    last = events["seq"][step - 1]
    then = Excerpt(ledgers, {_LEDGER: lambda rows: rows.filter(pl.col("seq") <= last)})
    state = Rooms(then.present(SCENES), ledgers.rules.scenes)
    people, minds = state.characters.sort("seat").collect(), _minds(state)
    wrong = minds.filter(verdict="is wrong").height
    facts = counts({"step": events.height, "character": people.height, "false belief": wrong})
    yield heading._replace(facts=tuple(facts))
    yield _scene(state, events, step, people, minds)
    yield Section("minds", "Minds at this step", "", [*_tables(then, state, people, minds)])


def _events(ledgers: Ledgers) -> pl.DataFrame:
    """One row for each that was applied. Of pruned ones, only the last can be stood at."""
    pruned = ledgers.outliving(_LEDGER).select(pl.max("seq")).collect().item()
    is_event = (pl.col("step") != pl.col("step").shift()) | (pl.col("id") != pl.col("id").shift())
    events = (
        ledgers.whole(_LEDGER)
        .sort("seq")
        .group_by(is_event.fill_null(True).cum_sum().alias("_event"), maintain_order=True)
        .agg(
            pl.col("type", "speaker", "heard_by", *_OTHERS).first(),
            pl.max("seq"),
            pl.col("character").filter(IS_DOOR).first(),
            pl.col("container", "item").filter(IS_CHANGE | (pl.col("type") == "tell")),
        )
    )
    return (events if pruned is None else events.filter(pl.col("seq") >= pruned)).collect()


def _told(event: dict[str, Any]) -> str:
    containers, items = ([label(n) for n in event[each] if n] for each in ("container", "item"))
    match event["type"], containers, items:
        case "enter" | "leave" as verb, _, _:
            text = f"{label(event['character'])} {verb}s."
        case "tell", [container], [item]:
            hearers = listed(event["heard_by"]) if event["heard_by"] else "nobody"
            text = (
                f"{label(event['speaker'])} tells {hearers} that the {item} is in the {container}."
            )
        case "move", [source, target], [item]:
            text = f"The {item} is moved from the {source} to the {target}."
        case "put" | "move" as verb, [*_, container], [item]:
            text = f"The {item} is {'put in' if verb == 'put' else 'moved to'} the {container}."
        case "remove", [container], _:
            text = f"The {container} is emptied."
        case "remove", _, [_, *_]:
            text = f"The {listed([name for name in event['item'] if name])} is taken away."
        case kind, _, _:
            text = "The scene ends." if kind == "close" else f"A {kind} changes nothing."
    others = (f" {how} {listed(event[name])}." for name, how in _OTHERS.items() if event[name])
    return text + "".join(others)


def _minds(state: Rooms) -> pl.DataFrame:
    verdict = (
        pl.when("knows")
        .then(pl.lit("knows"))
        .when(~pl.col("believes"))
        .then(pl.lit("has no idea"))
        .when(pl.col("holds").eq_missing(pl.col("truth")))
        .then(pl.lit("is right"))
        .otherwise(pl.lit("is wrong"))
    )
    return state.minds().with_columns(verdict=verdict).sort("seat", "slot").collect()


def _scene(
    state: Rooms, events: pl.DataFrame, step: int, people: pl.DataFrame, minds: pl.DataFrame
) -> Scene:
    def claim(slot: str, content: str | None) -> str:
        if state.name == "item":
            return f"the {label(slot)} is " + (f"in the {label(content)}" if content else "gone")
        return f"the {label(slot)} " + (f"holds the {label(content)}" if content else "is empty")

    def belief(row: dict[str, Any]) -> tuple[str, str]:
        if row["verdict"] == "has no idea":
            return "none", f"Has no idea about the {label(row[state.name])}"
        verb = {"knows": "Knows", "is right": "Rightly thinks", "is wrong": "Wrongly thinks"}
        tone = "bad" if row["verdict"] == "is wrong" else "good"
        return tone, f"{verb[row['verdict']]} {claim(row[state.name], row['holds'])}"

    slots = state.slots.collect()
    recent = slots.top_k(_SLOTS_SHOWN, by=["changed_step", "slot"]).sort("slot")
    shown = minds.join(recent, on="slot", how="semi", maintain_order="left")
    start = max(0, min(step - 1 - _STEPS_TOLD // 2, events.height - _STEPS_TOLD))
    is_cut = people.height > _PEOPLE_SHOWN or slots.height > _SLOTS_SHOWN
    return Scene(
        step,
        events.height,
        list(enumerate(map(_told, events.slice(start, _STEPS_TOLD).to_dicts()), start + 1)),
        [claim(*row) for row in recent.select(state.name, "truth").rows()],
        [
            (label(name), inside, [*map(belief, shown.filter(character=name).to_dicts())])
            for name, inside in people.head(_PEOPLE_SHOWN).select("character", "inside").rows()
        ],
        f"The table below has all {counted(people.height, 'character')} and "
        f"{counted(slots.height, state.name)}." * is_cut,
    )


def _tables(
    then: Ledgers, state: Rooms, people: pl.DataFrame, minds: pl.DataFrame
) -> Iterator[Panel]:
    absent = "(nowhere)" if state.name == "item" else "(empty)"
    own = minds.with_columns(
        pl.col("truth").fill_null(absent),
        holds=pl.when("believes").then(pl.col("holds").fill_null(absent)),
    )
    columns = ("character", "inside", state.name, "holds", "truth", "verdict")
    yield table("What each believes", own, *columns, most=12)
    viewers = tuple(people["character"].head(_PEOPLE_SHOWN))
    labels = scenes.epistemics(then, Query({"viewer": viewers})).collect()
    yield table(
        "What each can tell of the others",
        labels.filter(pl.col("viewer") != pl.col("subject")),
        *(state.name, "viewer", "subject", "state"),
        note=f"As the first {len(viewers)} to enter see it." * (len(viewers) < people.height),
        most=12,
    )


VIEW = View(
    parts,
    (_LEDGER,),
    ("room", "step"),
    "Nothing has happened in any room yet. Post events to /v1/events/scenes.",
)
