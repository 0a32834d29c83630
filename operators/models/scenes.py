"""Who knows what: what each event does to a room.

The state follows what is seen openly. What somebody is told, or spies, is only written down, and
results lay it over the rest.
"""

from typing import cast

import pyarrow as pa

from beliefwax.operators.models.scene_state import Heading, Room, Slot, Tally
from beliefwax.operators.runtime.per_event import EventModel, Ignored, Verdict
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Instant
from beliefwax.schemas.fields import json_text
from beliefwax.schemas.ledgers import Row
from beliefwax.schemas.scenes import (
    MAX_PEOPLE,
    MAX_SLOTS,
    MAX_UNSEEN,
    SCENE_UPDATES,
    Scene,
    SceneRules,
    SceneUpdate,
)

Changes = dict[str, str | None]
"""The new content of each slot that an event shows."""

_NO_CHANGE = Ignored("it changes nothing")


class Scenes(EventModel[Scene, Room]):
    name = "scenes"
    state_type = Room
    ledger = SCENE_UPDATES

    def __init__(self, rules: SceneRules) -> None:
        self._open = rules.containers == "open"
        self._many = rules.capacity == "many"

    def keys(self, events: pa.RecordBatch) -> pa.Array:
        return events["room"]

    def apply(self, state: Room, event: Scene, time: Instant | None) -> Verdict:
        if event.missed_by or event.spied_by:
            _check_unseen(state, event)
        match event.type:
            case "enter":
                return self._enter(state, event, time)
            case "tell":
                return _tell(state, event, time)
            case "close":
                return _close(state, event, time)
        if event.actor is not None and not state.has_inside(event.actor):
            raise InvalidEvent(
                f"actor: `{event.actor}` is not in the room, so cannot {event.type}; "
                "send `enter` first"
            )
        if event.type == "leave":
            return self._leave(state, event, time)
        changes = (_item_changes if self._many else _container_changes)(state, event)
        return self._change(state, event, time, changes) if changes else _NO_CHANGE

    def _enter(self, room: Room, event: Scene, time: Instant | None) -> Verdict:
        actor = cast(str, event.actor)
        if room.has_inside(actor):
            raise InvalidEvent(f"actor: `{actor}` is in the room already; send `leave` first")
        is_new = actor not in room.seats
        if is_new and len(room.seats) == MAX_PEOPLE:
            raise InvalidEvent(f"actor: the room has had its limit of {MAX_PEOPLE} people")
        seat = room.seats.setdefault(actor, len(room.seats))
        heading = room.advance(event, time, seat)
        room.entered[seat : seat + 1] = [room.step]
        for slot in room.slots.values() if is_new else ():
            slot.accounts[seat] = (slot.lost, 0, 0, 0)
        tallies = [slot.admit(seat, shows=self._open) for slot in room.slots.values()]
        return [_at_the_door(heading, None, tallies)]

    def _leave(self, room: Room, event: Scene, time: Instant | None) -> Verdict:
        seat = room.seats[cast(str, event.actor)]
        entered, room.entered[seat] = room.entered[seat], 0
        heading = room.advance(event, time, seat)
        tallies = [
            slot.dismiss(seat, room.step, is_sure=slot.is_sure(seat, entered, is_open=self._open))
            for slot in room.slots.values()
        ]
        return [_at_the_door(heading, json_text(room.entered), tallies)]

    def _change(self, room: Room, event: Scene, time: Instant | None, changes: Changes) -> Verdict:
        if len(room.slots) == MAX_SLOTS and not room.slots.keys() >= changes.keys():
            slots = "items" if self._many else "containers"
            raise InvalidEvent(f"the room has its limit of {MAX_SLOTS} {slots}")
        heading, onlookers = room.advance(event, time), room.entered
        unseen = {room.seats[name]: name for name in _unseen(event) if room.has_inside(name)}
        if unseen:
            onlookers = [0 if seat in unseen else step for seat, step in enumerate(onlookers)]
        rows: list[Row] = []
        for name, content in changes.items():
            slot = room.slots.get(name) or room.slots.setdefault(name, Slot(len(room.slots)))
            # Missing a change is like stepping out for it, as far as that slot goes.
            for seat in unseen if slot.changed_step else ():
                is_sure = slot.is_sure(seat, room.entered[seat], is_open=self._open)
                slot.dismiss(seat, room.step, is_sure=is_sure)
            slot.change(content, room.step, onlookers, tuple(unseen))
            container, item = (content, name) if self._many else (name, content)
            rows.append(
                SceneUpdate(
                    *heading, json_text(onlookers) if unseen and not rows else None,
                    container, slot.number, item, json_text([slot.totals()]),
                    event.missed_by or None, event.spied_by or None,
                )
            )  # fmt: skip
            for seat, character in unseen.items():
                tallies = json_text([slot.admit(seat, shows=False)])
                own = (*heading[:-2], character, seat)
                rows.append(SceneUpdate(*own, slot=slot.number, tallies=tallies))
        return rows


def _at_the_door(heading: Heading, entered: str | None, tallies: list[Tally]) -> Row:
    return SceneUpdate(*heading, entered, tallies=json_text(tallies))


def _container_changes(room: Room, event: Scene) -> Changes:
    """Where a container holds one item."""
    changes: Changes = {}
    if event.type == "move":
        _check_place(event, room.content(event.from_) == event.item)
        changes[cast(str, event.from_)] = None
    target = cast(str, event.to if event.type == "move" else event.container)
    changes[target] = None if event.type == "remove" else event.item
    return changes if len(changes) > 1 or room.content(target) != changes[target] else {}


def _item_changes(room: Room, event: Scene) -> Changes:
    """Where a container holds many items."""
    if event.item is None:  # a `remove` of whatever is there
        if event.missed_by or event.spied_by:
            raise InvalidEvent("item: missing; a `remove` that is missed or spied on needs it")
        return {name: None for name, slot in room.slots.items() if slot.content == event.container}
    if event.type == "put":
        return {event.item: event.container}
    origin, target = (event.from_, event.to) if event.type == "move" else (event.container, None)
    _check_place(event, room.content(event.item) == origin)
    return {event.item: target}


def _check_place(event: Scene, is_there: bool) -> None:
    if not is_there:
        origin = event.from_ if event.type == "move" else event.container
        raise InvalidEvent(
            f"item: `{event.item}` is not in `{origin}`, so it cannot be {event.type}d"
        )


def _unseen(event: Scene) -> tuple[str, ...]:
    return (event.missed_by or ()) + (event.spied_by or ())


def _check_unseen(room: Room, event: Scene) -> None:
    field = "missed_by" if event.missed_by else "spied_by"
    if event.type in ("enter", "leave", "close"):
        raise InvalidEvent(f"{field}: everybody knows of `{event.type}`; leave the field out")
    if len(_unseen(event)) > MAX_UNSEEN:
        raise InvalidEvent(f"{field}: over the limit of {MAX_UNSEEN} people who miss or spy")
    for name in event.missed_by or ():
        if name == event.actor or name in (event.spied_by or ()):
            raise InvalidEvent(f"missed_by: `{name}` acts or spies, so cannot miss it")
        if event.type != "tell" and not room.has_inside(name):
            raise InvalidEvent(f"missed_by: `{name}` is not in the room; name only those inside")


def _tell(room: Room, event: Scene, time: Instant | None) -> Verdict:
    named = dict.fromkeys((*(event.heard_by or ()), *(event.spied_by or ())))
    for name in event.doubted_by or ():
        if name not in named:
            raise InvalidEvent(f"doubted_by: `{name}` is not among `heard_by` or `spied_by`")
    spies = tuple(name for name in event.spied_by or () if name != event.actor)
    others = {event.actor, *_unseen(event)}
    hearers = tuple(name for name in named if name not in others)
    if not (hearers or spies):
        return _NO_CHANGE
    row = SceneUpdate(*room.advance(event, time), container=event.container, item=event.item)
    row.speaker, row.heard_by, row.spied_by = event.actor, hearers, spies or None
    row.doubted_by = event.doubted_by or None
    return [row]


def _close(room: Room, event: Scene, time: Instant | None) -> Verdict:
    if not room.step:
        return _NO_CHANGE
    row = SceneUpdate(*room.advance(event, time))
    room.step, room.seen_time, room.seats, room.entered, room.slots = 0, None, {}, [], {}
    return [row]
