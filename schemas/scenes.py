"""Who knows what: the scene event, its rules, and the ledger."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct, field

from beliefwax.schemas.events import Event, Instant, doc
from beliefwax.schemas.fields import Name, require
from beliefwax.schemas.ledgers import Row, columns_of, model_ledger

MAX_PEOPLE = 256
MAX_SLOTS = 256
"""Containers in a room; or items, where a container holds many."""
MAX_UNSEEN = 64
"""In `missed_by` and `spied_by` together, since each may take a row."""
TRANSITIONS = ("knowledge_lost", "knowledge_regained", "belief_falsified", "belief_corrected")

People = Annotated[tuple[Name, ...], Meta(max_length=MAX_PEOPLE)]


class Scene(Event, kw_only=True):
    """One thing that happens in a room."""

    stream: ClassVar[str] = "scenes"
    needs: ClassVar[dict[str, tuple[str, ...]]] = {
        "enter": ("actor",),
        "leave": ("actor",),
        "put": ("item", "container"),
        "remove": ("container",),
        "move": ("item", "from_", "to"),
        "tell": ("actor", "item", "container", "heard_by"),
        "close": (),
    }

    id: Annotated[Name, doc("With the room, the event's identity.")]
    room: Annotated[Name, doc("The room. It starts empty, and again after `close`.")]
    type: Annotated[
        Literal["enter", "leave", "put", "remove", "move", "tell", "close"], doc("What happens.")
    ]
    actor: Annotated[Name | None, doc("Who enters, leaves or tells, or acts from inside.")] = None
    item: Annotated[Name | None, doc("What is put, moved, removed or told of.")] = None
    container: Annotated[
        Name | None, doc("Where a `put` or a `remove` happens, or a `tell` claims.")
    ] = None
    from_: Annotated[Name | None, doc("The container that a `move` empties.")] = field(
        default=None, name="from"
    )
    to: Annotated[Name | None, doc("The container that a `move` fills.")] = None
    heard_by: Annotated[People | None, doc("`tell`: who hears it, inside or not.")] = None
    doubted_by: Annotated[People | None, doc("`tell`: who hears it and does not believe.")] = None
    missed_by: Annotated[People | None, doc("Who is inside, and does not see it.")] = None
    spied_by: Annotated[People | None, doc("Who sees or hears it, and is not seen.")] = None

    def key(self) -> str:
        return self.room

    def check(self) -> None:
        require(self, self.type, self.needs[self.type])


class SceneRules(Struct, frozen=True, forbid_unknown_fields=True):
    containers: Literal["open", "opaque"]
    capacity: Literal["one", "many"]


class SceneUpdate(Row):
    room: Annotated[str, "The room."]
    id: Annotated[str, "The event."]
    time: Annotated[Instant | None, "The event's time."]
    seen_time: Annotated[Instant | None, "The greatest time in the room so far."]
    step: Annotated[int, "Counts the room's events from 1, and afresh after `close`."]
    type: Annotated[str, "The event's type."]
    character: Annotated[str | None, "Who entered or left, or did not openly see this change."]
    seat: Annotated[int | None, "The character's number, from 0 in order of first entry."]
    entered: Annotated[
        str | None,
        "On `leave` and on a change that somebody missed, as JSON: by seat, the step at which each "
        "onlooker came in; 0 for the others.",
    ] = None
    container: Annotated[
        str | None, "The container that changed; with many, the item's, or null; or as told."
    ] = None
    slot: Annotated[
        int | None, "Its number, or with many the item's, from 0 in order of first use."
    ] = None
    item: Annotated[str | None, "What it now holds, or null when empty; or as told."] = None
    tallies: Annotated[
        str | None,
        "As JSON, a list for that slot, or at the door for each slot: its four totals of "
        "transitions; the four that count for the character; and, if the character only believes, "
        "the steps at which what it holds came and it left.",
    ] = None
    missed_by: Annotated[tuple[str, ...] | None, "Who was inside and did not see it."] = None
    spied_by: Annotated[tuple[str, ...] | None, "Who saw or heard it unseen."] = None
    speaker: Annotated[str | None, "On `tell`: who spoke."] = None
    heard_by: Annotated[tuple[str, ...] | None, "On `tell`: who heard it openly."] = None
    doubted_by: Annotated[tuple[str, ...] | None, "On `tell`: who did not believe it."] = None


SCENE_UPDATES = model_ledger(
    "scene_updates",
    "One row per event applied, or per slot that it changes and person who misses that.",
    columns_of(SceneUpdate),
)
