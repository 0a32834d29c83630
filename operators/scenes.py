"""Who knows what: who has seen each container, and what they took away.

A room has people x people x containers labels, so they are derived when reading. An event costs
people + containers at most: a container keeps running totals of its transitions, and a viewer's
own counts are settled against them only at the door.
"""

from typing import ClassVar, cast

from msgspec import Struct

from beliefwax.operators.per_event import EventModel, Ignored, Verdict
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Instant
from beliefwax.schemas.fields import greatest
from beliefwax.schemas.ledgers import Ledger, Row
from beliefwax.schemas.scenes import (
    MAX_CONTAINERS,
    MAX_PEOPLE,
    SCENE_UPDATES,
    Scene,
    SceneRules,
    SceneUpdate,
)

Counts = tuple[int, int, int, int]
"""Lost, regained, falsified, corrected."""
Heading = tuple[str, str, Instant | None, Instant | None, int, str, str | None, int | None]
"""The columns that all of an event's rows share."""

_NONE: Counts = (0, 0, 0, 0)
_NO_CHANGE = Ignored("it changes nothing")


class Container(Struct, array_like=True, gc=False):
    item: str | None = None
    changed_step: int = 0
    sure: str = ""
    """A digit for each seat. Seats past its end are not sure."""
    lost: int = 0
    regained: int = 0
    falsified: int = 0
    corrected: int = 0
    beliefs: dict[int, str | None] = {}
    """By seat, what those hold who are no longer sure."""
    accounts: dict[int, Counts] = {}
    """By seat: while inside, the transitions missed; while outside, those witnessed.

    Losses are known through the door, so the first is always the number missed before joining.
    """

    def show(self, seat: int) -> None:
        """Somebody who held a belief sees the content again."""
        self.regained += 1
        self.corrected += self.beliefs.pop(seat) != self.item


class Room(Struct, array_like=True, gc=False):
    step: int = 0
    seen_time: Instant | None = None
    seats: dict[str, int] = {}
    inside: str = ""
    """A digit for each seat."""
    containers: dict[str, Container] = {}

    def has_inside(self, character: str) -> bool:
        seat = self.seats.get(character)
        return seat is not None and self.inside[seat] == "1"

    def advance(self, event: Scene, time: Instant | None, seat: int | None = None) -> Heading:
        """Call this once nothing can refuse the event any more."""
        self.step += 1
        self.seen_time = greatest(self.seen_time, time)
        character = None if seat is None else event.actor
        return event.room, event.id, time, self.seen_time, self.step, event.type, character, seat


class Scenes(EventModel[Scene, Room]):
    name = "scenes"
    state_type = Room
    ledgers: ClassVar[dict[type[Row], Ledger]] = {SceneUpdate: SCENE_UPDATES}

    def __init__(self, rules: SceneRules) -> None:
        self._open = rules.containers == "open"

    def identity(self, event: Scene) -> str:
        return event.id

    def apply(self, state: Room, event: Scene, time: Instant | None) -> Verdict:
        if event.type == "enter":
            return self._enter(state, event, time)
        if event.type == "close":
            return _close(state, event, time)
        if event.actor is not None and not state.has_inside(event.actor):
            raise InvalidEvent(
                f"actor: `{event.actor}` is not in the room, so cannot {event.type}; "
                "send `enter` first"
            )
        if event.type == "leave":
            return _leave(state, event, time)
        return _handle(state, event, time)

    def _enter(self, room: Room, event: Scene, time: Instant | None) -> Verdict:
        actor = cast(str, event.actor)
        if room.has_inside(actor):
            raise InvalidEvent(f"actor: `{actor}` is in the room already; send `leave` first")
        is_new = actor not in room.seats
        if is_new and len(room.seats) == MAX_PEOPLE:
            raise InvalidEvent(f"actor: the room has had its limit of {MAX_PEOPLE} people")
        seat = room.seats.setdefault(actor, len(room.seats))
        room.inside = _mark(room.inside, seat, "1")
        heading = room.advance(event, time, seat)
        rows: list[Row] = []
        for name, container in room.containers.items():
            if is_new:
                container.accounts[seat] = (container.lost, 0, 0, 0)
            _turn(container, seat)
            if self._open:
                container.sure = room.inside
                if seat in container.beliefs:
                    container.show(seat)
            rows.append(_row(heading, name, container, False, _witnessed(container, seat)))
        return rows or [SceneUpdate(*heading)]


def _leave(room: Room, event: Scene, time: Instant | None) -> Verdict:
    seat = room.seats[cast(str, event.actor)]
    room.inside = _mark(room.inside, seat, "0")
    heading = room.advance(event, time, seat)
    rows: list[Row] = []
    for name, container in room.containers.items():
        if was_sure := container.sure.startswith("1", seat):
            container.sure = _mark(container.sure, seat, "0")
            container.beliefs[seat] = container.item
            container.lost += 1
        rows.append(_row(heading, name, container, was_sure, _witnessed(container, seat)))
        _turn(container, seat)
    return rows or [SceneUpdate(*heading)]


def _handle(room: Room, event: Scene, time: Instant | None) -> Verdict:
    """A put, a remove or a move."""
    target = cast(str, event.to if event.type == "move" else event.container)
    item = None if event.type == "remove" else event.item
    changes = {target: item}
    if event.type == "move":
        origin = cast(str, event.from_)
        if _content(room, origin) != item:
            raise InvalidEvent(f"item: `{item}` is not in `{origin}`, so it cannot be moved")
        changes = {origin: None, target: item}
    if len(changes) == 1 and _content(room, target) == item:
        return _NO_CHANGE
    if target not in room.containers:
        if len(room.containers) == MAX_CONTAINERS:
            raise InvalidEvent(f"the room has its limit of {MAX_CONTAINERS} containers")
        room.containers[target] = Container()
    heading = room.advance(event, time)
    return [_change(room, heading, name, content) for name, content in changes.items()]


def _change(room: Room, heading: Heading, name: str, item: str | None) -> Row:
    container = room.containers[name]
    for seat, held in list(container.beliefs.items()):
        if room.inside[seat] == "1":
            container.show(seat)
        elif held == container.item != item:
            container.falsified += 1
    container.item, container.changed_step, container.sure = item, room.step, room.inside
    return _row(heading, name, container, False, _NONE)


def _close(room: Room, event: Scene, time: Instant | None) -> Verdict:
    if not room.step:
        return _NO_CHANGE
    row = SceneUpdate(*room.advance(event, time))
    room.step, room.seen_time, room.seats, room.inside, room.containers = 0, None, {}, "", {}
    return [row]


def _content(room: Room, name: str) -> str | None:
    return room.containers[name].item if name in room.containers else None


def _mark(digits: str, seat: int, digit: str) -> str:
    return digits[:seat] + digit + digits[seat + 1 :]


def _witnessed(container: Container, seat: int) -> Counts:
    """The totals less the account: for somebody inside, the transitions that count for them."""
    lost, regained, falsified, corrected = container.accounts.get(seat, _NONE)
    return (
        container.lost - lost,
        container.regained - regained,
        container.falsified - falsified,
        container.corrected - corrected,
    )


def _turn(container: Container, seat: int) -> None:
    """At the door, an account of what was missed becomes one of what was witnessed, or back."""
    missed_losses = container.accounts.get(seat, _NONE)[0]
    container.accounts[seat] = (missed_losses, *_witnessed(container, seat)[1:])


def _row(heading: Heading, name: str, container: Container, left_sure: bool, own: Counts) -> Row:
    return SceneUpdate(
        *heading,
        name,
        container.item,
        container.changed_step,
        container.sure,
        container.lost,
        container.regained,
        container.falsified,
        container.corrected,
        left_sure,
        *own,
    )
