"""Memory: a language model proposes, and this applies.

Whatever can refuse a record is checked for the whole of it first, so nothing ever has to be undone.
Values, evidence and summaries live in the ledger alone.
"""

from collections import ChainMap
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from beliefwax.operators.models.memory_edit import Edit
from beliefwax.operators.models.memory_ids import (
    Aliases,
    aliases_of,
    find_id,
    ids_of,
)
from beliefwax.operators.models.memory_state import Mind, Model
from beliefwax.operators.runtime.per_event import EventModel, Verdict
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Instant
from beliefwax.schemas.fields import greatest, json_text
from beliefwax.schemas.ledgers import Row
from beliefwax.schemas.memory import (
    MAX_GROWTH,
    MEMORY_CHANGES,
    Delta,
    EntityDelta,
    MemoryChange,
)


class Memory(EventModel[Delta, Mind]):
    name = "memory"
    state_type = Mind
    ledger = MEMORY_CHANGES

    def keys(self, events: pa.RecordBatch) -> pa.Array:
        return events["agent"]

    def apply(self, state: Mind, event: Delta, time: Instant | None) -> Verdict:
        deltas = () if event.memory_action == "session_only" else event.deltas
        model_ids, aliases = _find_models(state, deltas)
        _check_growth(state, event, zip(model_ids, deltas, strict=True))
        state.aliases |= aliases
        state.seen_time = greatest(state.seen_time, time)
        heading = (event.agent, event.id, time, state.seen_time)
        rows: list[Row] = [
            MemoryChange(
                *heading, None, None, "session", "logged", event.memory_action, None,
                event.session_action,
            )
        ]  # fmt: skip
        for model_id, delta in zip(model_ids, deltas, strict=True):
            change = "updated" if model_id in state.models else "added"
            model = state.models.setdefault(model_id, Model(delta.entity.strip()))
            Edit(heading, model_id, model, rows).apply(delta, change)
        return rows


def _find_models(mind: Mind, deltas: Sequence[EntityDelta]) -> tuple[list[str], Aliases]:
    """Each delta's model, and the aliases that the mind gains. It changes nothing."""
    model_ids: list[str] = []
    gained: Aliases = {}
    known: Container[str] = mind.models
    aliases: Mapping[str, str] = mind.aliases
    created: dict[str, Any] = {}
    if len(deltas) > 1:  # each sees those before it; a `ChainMap` is too slow to use for one
        known, aliases = ChainMap(created, mind.models), ChainMap(gained, mind.aliases)
    for index, delta in enumerate(deltas):
        if given := delta.model_id:
            model_id = given if given in known else aliases.get(given)
            if model_id is None:
                raise InvalidEvent(
                    f"deltas[{index}].modelId: unknown, as this agent has no model "
                    f"`{given[:40]}`; give null to find or create one by `entity`"
                )
        else:
            ids = ids_of("model", delta.entity)
            model_id = find_id(ids, known, aliases)
            created[model_id] = None
            gained |= aliases_of(ids, model_id)
        model_ids.append(model_id)
    return model_ids, gained


def _check_growth(mind: Mind, event: Delta, deltas: Iterable[tuple[str, EntityDelta]]) -> None:
    own, copies = len(event.agent.encode()) + len(event.id.encode()), 0
    entities: dict[str, str] = {}
    for model_id, delta in deltas:
        model = mind.models.get(model_id)
        entity = entities.setdefault(model_id, model.entity if model else delta.entity)
        copies += delta.entries() * (own + len(entity.encode()))
    if copies > MAX_GROWTH * own and copies > MAX_GROWTH * len(json_text(event).encode()):
        raise InvalidEvent(
            f"deltas: its rows would repeat `agent`, `id` and `entity` past the limit of "
            f"{MAX_GROWTH} times the record's size; use shorter names, or fewer entries"
        )
