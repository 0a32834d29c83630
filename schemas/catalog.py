"""Every stream and ledger, in one list."""

from beliefwax.schemas import memory, places, queen, scenes, vitals
from beliefwax.schemas.event_fields import events_ledger
from beliefwax.schemas.events import Event
from beliefwax.schemas.ledgers import DEAD_LETTERS, PROGRESS, Ledger
from beliefwax.schemas.rules import Rules

MODEL_EVENTS: dict[str, tuple[type[Event], ...]] = {
    "places": (places.Episode,),
    "queen": (queen.Answer, queen.Veto, queen.Merge),
    "scenes": (scenes.Scene,),
    "memory": (memory.Delta,),
    "vitals": (vitals.Vital,),
}
STREAMS: dict[str, type[Event]] = {
    event.stream: event for events in MODEL_EVENTS.values() for event in events
}
MODEL_OF = {event.stream: model for model, events in MODEL_EVENTS.items() for event in events}
LEDGER_OF = {
    "places": "belief_updates",
    "queen": queen.QUEEN_LINES.name,
    "scenes": scenes.SCENE_UPDATES.name,
    "memory": memory.MEMORY_CHANGES.name,
    "vitals": vitals.VITAL_UPDATES.name,
}


def ledgers(rules: Rules) -> dict[str, Ledger]:
    every = (
        places.belief_updates(rules.places),
        queen.QUEEN_LINES,
        scenes.SCENE_UPDATES,
        memory.MEMORY_CHANGES,
        vitals.VITAL_UPDATES,
        *map(events_ledger, STREAMS.values()),
        DEAD_LETTERS,
        PROGRESS,
    )
    return {ledger.name: ledger for ledger in every}
