"""Who knows what: who has seen each container, and what they took away.

A room has people x people x containers labels, so they are derived when reading. An event costs
people + containers at most: a container keeps running totals of its transitions, and a viewer's
own counts are settled against them only at the door. Those go into one row, as plain numbers,
since a row for each container would let a backlog from one large room fill the memory.
"""

from typing import cast

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from beliefwax.operators.runtime.per_event import EventModel, Ignored, Verdict
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Instant
from beliefwax.schemas.fields import greatest, json_text
from beliefwax.schemas.ledgers import Row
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
Tally = tuple[int, ...]
"""An entry of the ledger's `tallies`."""
Heading = tuple[str, str, Instant | None, Instant | None, int, str, str | None, int | None]
"""The columns that all of an event's rows share."""

_NONE: Counts = (0, 0, 0, 0)
_NO_CHANGE = Ignored("it changes nothing")


class Belief(Struct, array_like=True, gc=False):
    item: int | str | None
    """Its hash, since a room may hold people x containers of these; in format 1, its name."""
    seen_step: int
    left_step: int


class Container(Struct, array_like=True, gc=False):
    slot: int
    item: str | None = None
    changed_step: int = 0
    lost: int = 0
    regained: int = 0
    falsified: int = 0
    corrected: int = 0
    beliefs: dict[int, Belief] = {}
    """By seat, what those hold who are no longer sure."""
    accounts: dict[int, Counts] = {}
    """By seat: while inside, the transitions missed; while outside, those witnessed.

    Losses are known through the door, so the first is always the number missed before joining.
    """
    mark: int | None = None
    """The item's hash."""

    def __post_init__(self) -> None:
        self.fill(self.item, self.changed_step)  # format 1 has no mark

    def fill(self, item: str | None, step: int) -> None:
        self.item, self.changed_step = item, step
        self.mark = None if item is None else xxh3_64_intdigest(item.encode())

    def show(self, seat: int) -> None:
        """Somebody who held a belief sees the content again."""
        held = self.beliefs.pop(seat).item
        self.regained += 1
        self.corrected += held != self.mark and held != self.item

    def admit(self, seat: int, *, shows: bool) -> Tally:
        """The account of what was witnessed becomes one of what was missed."""
        lost, regained, falsified, corrected = self.accounts.get(seat, _NONE)
        missed = (self.regained - regained, self.falsified - falsified, self.corrected - corrected)
        self.accounts[seat] = (lost, *missed)
        if shows and seat in self.beliefs:
            self.show(seat)
        return self.tally(seat)

    def dismiss(self, seat: int, step: int, *, is_sure: bool) -> Tally:
        """The account of what was missed becomes one of what was witnessed."""
        if is_sure:
            self.beliefs[seat] = Belief(self.mark, self.changed_step, step)
            self.lost += 1
        tally = self.tally(seat)
        self.accounts[seat] = (self.lost - tally[4], tally[5], tally[6], tally[7])
        return tally

    def tally(self, seat: int) -> Tally:
        """The totals; then, less the account, those that count for somebody who is inside."""
        lost, regained, falsified, corrected = self.accounts.get(seat, _NONE)
        counts = (
            self.lost,
            self.regained,
            self.falsified,
            self.corrected,
            self.lost - lost,
            self.regained - regained,
            self.falsified - falsified,
            self.corrected - corrected,
        )
        belief = self.beliefs.get(seat)
        return counts if belief is None else (*counts, belief.seen_step, belief.left_step)


class Room(Struct, array_like=True, gc=False):
    step: int = 0
    seen_time: Instant | None = None
    seats: dict[str, int] = {}
    entered: list[int] = []
    """By seat, the step at which the present stay began; 0 while outside."""
    containers: dict[str, Container] = {}

    def has_inside(self, character: str) -> bool:
        seat = self.seats.get(character)
        return seat is not None and self.entered[seat] > 0

    def advance(self, event: Scene, time: Instant | None, seat: int | None = None) -> Heading:
        """Call this once nothing can refuse the event any more."""
        self.step += 1
        self.seen_time = greatest(self.seen_time, time)
        character = None if seat is None else event.actor
        return event.room, event.id, time, self.seen_time, self.step, event.type, character, seat


class Scenes(EventModel[Scene, Room]):
    name = "scenes"
    state_type = Room
    ledger = SCENE_UPDATES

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
            return self._leave(state, event, time)
        return _handle(state, event, time)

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
        for container in room.containers.values() if is_new else ():
            container.accounts[seat] = (container.lost, 0, 0, 0)
        tallies = [each.admit(seat, shows=self._open) for each in room.containers.values()]
        return [_at_the_door(heading, None, tallies)]

    def _leave(self, room: Room, event: Scene, time: Instant | None) -> Verdict:
        seat = room.seats[cast(str, event.actor)]
        entered, room.entered[seat] = room.entered[seat], 0
        heading = room.advance(event, time, seat)
        tallies = [
            each.dismiss(seat, room.step, is_sure=self._open or each.changed_step > entered)
            for each in room.containers.values()
        ]
        return [_at_the_door(heading, json_text(room.entered), tallies)]


def _at_the_door(heading: Heading, entered: str | None, tallies: list[Tally]) -> Row:
    return SceneUpdate(*heading, entered, None, None, None, json_text(tallies))


def _handle(room: Room, event: Scene, time: Instant | None) -> Verdict:
    """A put, a remove or a move."""
    origin, target = None, event.container
    item = None if event.type == "remove" else event.item
    if event.type == "move":
        if _content(room, event.from_) != item:
            raise InvalidEvent(f"item: `{item}` is not in `{event.from_}`, so it cannot be moved")
        origin, target = None if event.from_ == event.to else event.from_, event.to
    if origin is None and _content(room, target) == item:
        return _NO_CHANGE
    assert target is not None  # `Scene.check` has seen to that
    if target not in room.containers:
        if len(room.containers) == MAX_CONTAINERS:
            raise InvalidEvent(f"the room has its limit of {MAX_CONTAINERS} containers")
        room.containers[target] = Container(len(room.containers))
    heading = room.advance(event, time)
    rows = [] if origin is None else [_change(room, heading, origin, None)]
    rows.append(_change(room, heading, target, item))
    return rows


def _change(room: Room, heading: Heading, name: str, item: str | None) -> Row:
    container = room.containers[name]
    before = (container.item, container.mark)
    for seat, held in container.beliefs.copy().items():
        if room.entered[seat]:
            container.show(seat)
        elif held.item in before and container.item != item:
            container.falsified += 1
    container.fill(item, room.step)
    totals = (container.lost, container.regained, container.falsified, container.corrected)
    return SceneUpdate(*heading, None, name, container.slot, item, json_text((totals,)))


def _close(room: Room, event: Scene, time: Instant | None) -> Verdict:
    if not room.step:
        return _NO_CHANGE
    row = SceneUpdate(*room.advance(event, time))
    room.step, room.seen_time, room.seats, room.entered, room.containers = 0, None, {}, [], {}
    return [row]


def _content(room: Room, name: str | None) -> str | None:
    return room.containers[name].item if name in room.containers else None
