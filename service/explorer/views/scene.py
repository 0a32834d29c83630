"""A room's story, and its people's beliefs, in words."""

from typing import Any

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.report.parts import label, listed
from beliefwax.analytics.results.rooms import Rooms
from beliefwax.analytics.results.scene_rows import IS_CHANGE, IS_DOOR, SCENES
from beliefwax.schemas.wording import counted
from beliefwax.service.explorer.visit import Scene

_STEPS_TOLD, PEOPLE_SHOWN, _SLOTS_SHOWN = 15, 12, 6
_OTHERS = {"missed_by": "Missed by", "spied_by": "Spied by", "doubted_by": "Doubted by"}


def events_of(ledgers: Ledgers) -> pl.DataFrame:
    """One row for each that was applied. Of pruned ones, only the last can be stood at."""
    pruned = ledgers.outliving(SCENES.ledger).select(pl.max("seq")).collect().item()
    is_event = (pl.col("step") != pl.col("step").shift()) | (pl.col("id") != pl.col("id").shift())
    events = (
        ledgers.whole(SCENES.ledger)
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


def minds_of(state: Rooms) -> pl.DataFrame:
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


def latest_slots(state: Rooms) -> pl.DataFrame:
    return state.slots.top_k(_SLOTS_SHOWN, by=["changed_step", "slot"]).sort("slot").collect()


def scene(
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

    slots, recent = state.slots.collect(), latest_slots(state)
    shown = minds.join(recent, on="slot", how="semi", maintain_order="left")
    start = max(0, min(step - 1 - _STEPS_TOLD // 2, events.height - _STEPS_TOLD))
    is_cut = people.height > PEOPLE_SHOWN or slots.height > _SLOTS_SHOWN
    return Scene(
        step,
        events.height,
        list(enumerate(map(_told, events.slice(start, _STEPS_TOLD).to_dicts()), start + 1)),
        [claim(*row) for row in recent.select(state.name, "truth").rows()],
        [
            (label(name), inside, [*map(belief, shown.filter(character=name).to_dicts())])
            for name, inside in people.head(PEOPLE_SHOWN).select("character", "inside").rows()
        ],
        f"The table below has all {counted(people.height, 'character')} and "
        f"{counted(slots.height, state.name)}." * is_cut,
    )
