"""Who knows what: the scene event, its rules, and the ledger."""

from typing import Annotated, ClassVar, Literal

from msgspec import Struct, field

from beliefwax.schemas.events import Event, Instant, doc
from beliefwax.schemas.fields import Name, require
from beliefwax.schemas.ledgers import Row, columns_of, model_ledger

MAX_PEOPLE = 256
MAX_CONTAINERS = 256
TRANSITIONS = ("knowledge_lost", "knowledge_regained", "belief_falsified", "belief_corrected")


class Scene(Event, kw_only=True):
    """One thing that happens in a room."""

    stream: ClassVar[str] = "scenes"
    needs: ClassVar[dict[str, tuple[str, ...]]] = {
        "enter": ("actor",),
        "leave": ("actor",),
        "put": ("item", "container"),
        "remove": ("container",),
        "move": ("item", "from_", "to"),
        "close": (),
    }

    id: Annotated[Name, doc("With the room, the event's identity.")]
    room: Annotated[Name, doc("The room. It starts empty, and again after `close`.")]
    type: Annotated[
        Literal["enter", "leave", "put", "remove", "move", "close"], doc("What happens.")
    ]
    actor: Annotated[Name | None, doc("Who enters or leaves, or acts from inside.")] = None
    item: Annotated[Name | None, doc("What is put or moved; it replaces what was there.")] = None
    container: Annotated[Name | None, doc("Where a `put` or a `remove` happens.")] = None
    from_: Annotated[Name | None, doc("The container that a `move` empties.")] = field(
        default=None, name="from"
    )
    to: Annotated[Name | None, doc("The container that a `move` fills.")] = None

    def key(self) -> str:
        return self.room

    def check(self) -> None:
        require(self, self.type, self.needs[self.type])


class SceneRules(Struct, frozen=True, forbid_unknown_fields=True):
    containers: Literal["open", "opaque"]


class SceneUpdate(Row):
    room: Annotated[str, "The room."]
    id: Annotated[str, "The event."]
    time: Annotated[Instant | None, "The event's time."]
    seen_time: Annotated[Instant | None, "The greatest time in the room so far."]
    step: Annotated[int, "Counts the room's events from 1, and afresh after `close`."]
    type: Annotated[str, "The event's type."]
    character: Annotated[str | None, "Who entered or left; null for other types."]
    seat: Annotated[int | None, "The character's number, from 0 in order of first entry."]
    entered: Annotated[
        str | None, "On `leave`, as JSON: by seat, the step at which each came in; 0 if outside."
    ] = None
    container: Annotated[str | None, "The container that changed."] = None
    slot: Annotated[int | None, "Its number, from 0 in order of first mention."] = None
    item: Annotated[str | None, "What it now holds; null when empty."] = None
    tallies: Annotated[
        str | None,
        "As JSON, a list for that container, or at the door for each slot: its four totals of "
        "transitions; the four that count for the character; and, if the character only believes, "
        "the steps at which what it holds came and it left.",
    ] = None


SCENE_UPDATES = model_ledger(
    "scene_updates", "One row per event applied, and two for a move.", columns_of(SceneUpdate)
)
