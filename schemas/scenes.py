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
    container: Annotated[str | None, "The container; null if the event touched none."] = None
    item: Annotated[str | None, "What it holds after the event; null when empty."] = None
    changed_step: Annotated[int | None, "The step at which it last changed."] = None
    sure: Annotated[str | None, "A digit for each seat: 1 if sure of it after the event."] = None
    total_lost: Annotated[int, "The container's `knowledge_lost` so far, whoever looked on."] = 0
    total_regained: Annotated[int, "The same for `knowledge_regained`."] = 0
    total_falsified: Annotated[int, "The same for `belief_falsified`."] = 0
    total_corrected: Annotated[int, "The same for `belief_corrected`."] = 0
    left_sure: Annotated[bool, "The character left while sure, so it now holds `item`."] = False
    knowledge_lost: Annotated[int, "Those of `total_lost` that count for the character."] = 0
    knowledge_regained: Annotated[int, "Those of `total_regained`."] = 0
    belief_falsified: Annotated[int, "Those of `total_falsified`."] = 0
    belief_corrected: Annotated[int, "Those of `total_corrected`."] = 0


SCENE_UPDATES = model_ledger(
    "scene_updates",
    "One row per event and container touched; entering and leaving touch them all.",
    columns_of(SceneUpdate),
)
