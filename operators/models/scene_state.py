"""A room's state: who has seen each container, and what they took away.

A room has people x people x containers labels, so they are derived when reading. An event costs
people + containers at most: a container keeps running totals of its transitions, and a viewer's
own counts are settled against them only at the door. Those go into one row, as plain numbers,
since a row for each container would let a backlog from one large room fill the memory.
"""

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from beliefwax.schemas.events import Instant
from beliefwax.schemas.fields import greatest
from beliefwax.schemas.scenes import Scene

Counts = tuple[int, int, int, int]
"""Lost, regained, falsified, corrected."""
Tally = tuple[int, ...]
"""An entry of the ledger's `tallies`."""
Heading = tuple[str, str, Instant | None, Instant | None, int, str, str | None, int | None]
"""The columns that all of an event's rows share."""

_NONE: Counts = (0, 0, 0, 0)


class Belief(Struct, array_like=True, gc=False):
    content: int | str | None
    """Its hash, since a room may hold people x slots of these; in format 1, its name."""
    seen_step: int
    left_step: int


class Slot(Struct, array_like=True, gc=False):
    """What a belief is about: a container and its item, or with many, an item and its container."""

    number: int
    content: str | None = None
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
    """The content's hash."""
    unseen_by: tuple[int, ...] = ()
    """The seats that were inside at the last change, and did not openly see it."""

    def __post_init__(self) -> None:
        self.fill(self.content, self.changed_step)  # format 1 has no mark

    def fill(self, content: str | None, step: int) -> None:
        self.content, self.changed_step = content, step
        self.mark = None if content is None else xxh3_64_intdigest(content.encode())

    def is_sure(self, seat: int, entered: int, *, is_open: bool) -> bool:
        """Whether somebody who has been inside since that step has seen the content."""
        return is_open if entered > self.changed_step else seat not in self.unseen_by

    def show(self, seat: int) -> None:
        """Somebody who held a belief sees the content again."""
        held = self.beliefs.pop(seat).content
        self.regained += 1
        self.corrected += held != self.mark and held != self.content

    def change(
        self, content: str | None, step: int, onlookers: list[int], unseen_by: tuple[int, ...]
    ) -> None:
        """`onlookers` is by seat, and 0 for those who do not see it."""
        for seat, held in self.beliefs.copy().items():
            if onlookers[seat]:
                self.show(seat)
            elif held.content in (self.mark, self.content) and content != self.content:
                self.falsified += 1
        self.fill(content, step)
        self.unseen_by = unseen_by

    def totals(self) -> Counts:
        return self.lost, self.regained, self.falsified, self.corrected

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
    slots: dict[str, Slot] = {}

    def has_inside(self, character: str) -> bool:
        seat = self.seats.get(character)
        return seat is not None and self.entered[seat] > 0

    def content(self, name: str | None) -> str | None:
        return self.slots[name].content if name in self.slots else None

    def advance(self, event: Scene, time: Instant | None, seat: int | None = None) -> Heading:
        """Call this once nothing can refuse the event any more."""
        self.step += 1
        self.seen_time = greatest(self.seen_time, time)
        character = None if seat is None else event.actor
        return event.room, event.id, time, self.seen_time, self.step, event.type, character, seat
