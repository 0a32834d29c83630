"""Memory: a language model proposes, and this applies.

Only an unknown `modelId` can refuse a decoded record. That is checked for the whole record first,
so nothing ever has to be undone. Values, evidence and summaries live in the ledger alone.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from beliefwax.operators.runtime.per_event import EventModel, Verdict
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Instant
from beliefwax.schemas.fields import greatest, json_text
from beliefwax.schemas.ledgers import Row
from beliefwax.schemas.memory import (
    MEMORY_CHANGES,
    Additions,
    Attribute,
    Deductions,
    Delta,
    EntityDelta,
    MemoryChange,
    Resolution,
)

Heading = tuple[str, str, Instant | None, Instant | None]
"""The columns that all of a record's rows share."""


class Item(Struct, array_like=True, gc=False):
    position: int
    text: str
    note: dict[str, Any] | None = None
    """An open loop's fields, or a constraint's."""


class Model(Struct, array_like=True, gc=False):
    entity: str
    type: str = ""
    subtype: str = ""
    items_added: int = 0
    summaries: int = 0
    items: dict[str, dict[str, Item]] = {}
    """By kind, then by key or id."""
    links: dict[str, list[str]] = {}
    """The ids of the relationships with each target."""


class Mind(Struct, array_like=True, gc=False):
    seen_time: Instant | None = None
    models: dict[str, Model] = {}


class Memory(EventModel[Delta, Mind]):
    name = "memory"
    state_type = Mind
    ledger = MEMORY_CHANGES

    def identity(self, event: Delta) -> str:
        return event.id

    def apply(self, state: Mind, event: Delta, time: Instant | None) -> Verdict:
        deltas = () if event.memory_action == "session_only" else event.deltas
        model_ids = _find_models(state, deltas)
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
            _Edit(heading, model_id, model, rows).apply(delta, change)
        return rows


def _find_models(mind: Mind, deltas: Iterable[EntityDelta]) -> list[str]:
    model_ids: list[str] = []
    named: set[str] = set()
    for index, delta in enumerate(deltas):
        model_id = delta.model_id or _id("model", delta.entity)
        if not delta.model_id:
            named.add(model_id)
        elif model_id not in mind.models and model_id not in named:
            raise InvalidEvent(
                f"deltas[{index}].modelId: unknown, as this agent has no model `{model_id[:40]}`; "
                "give null to find or create one by `entity`"
            )
        model_ids.append(model_id)
    return model_ids


class _Edit:
    """One delta's work on one model. Every change becomes a row."""

    def __init__(self, heading: Heading, model_id: str, model: Model, rows: list[Row]) -> None:
        self._heading = (*heading, model.entity, model_id)
        self._model = model
        self._rows = rows

    def apply(self, delta: EntityDelta, change: str) -> None:
        model = self._model
        model.type, model.subtype = delta.type or model.type, delta.subtype or model.subtype
        about = {"type": model.type or None, "subtype": model.subtype or None}
        self._write("model", change, self._heading[-1], Item(0, delta.reasoning), about)
        self._add(delta.additions)
        self._deduct(delta.deductions)
        if delta.summary is not None:
            model.summaries += 1
            item = Item(model.summaries, delta.summary.user_intent)
            self._write("summary", "added", f"summary-{model.summaries}", item, delta.summary)

    def _add(self, additions: Additions) -> None:
        for field in additions.schema:
            if self._get("schema", field.key) is None:
                self._put("schema", field.key, field.key, field)
        for key, value in _pairs(additions.attributes):
            if value is not None:
                self._put("attribute", key, key, value)
        for belief in additions.beliefs:
            text, value = belief.statement, {"conviction": belief.conviction}
            self._put("belief", _id("belief", text), text, value, belief.evidence)
        for loop in additions.open_loops:
            known = self._get("loop", key := _id("loop", loop.description))
            if known is None or known.note is None:  # a resolved loop opens again
                note = {"trigger": loop.trigger, "priority": loop.priority}
                self._put("loop", key, loop.description, note).note = note
        for constraint in additions.constraints:
            known = self._get("constraint", key := _id("constraint", constraint.description))
            was = known and known.note and known.note["type"]
            if was not in ("hard", constraint.type):
                note = {"type": constraint.type, "source": constraint.source}
                self._put("constraint", key, constraint.description, note).note = note
        for link in additions.relationships:
            key = _id("relationship", f"{_id('type', link.type)} {_fold(link.target)}")
            if self._get("relationship", key) is None:
                self._model.links.setdefault(_fold(link.target), []).append(key)
                self._put("relationship", key, link.target, link)

    def _deduct(self, deductions: Deductions) -> None:
        for key in deductions.schema_keys:
            self._remove("schema", key, key)
        for key in deductions.attribute_keys:
            self._remove("attribute", key, key)
        for entry in deductions.belief_ids:
            self._remove("belief", self._key("belief", entry), entry)
        for entry in deductions.constraint_ids:
            self._remove("constraint", self._key("constraint", entry), entry)
        for entry in deductions.relationship_targets:
            for key in self._model.links.pop(_fold(entry), [""]):
                self._remove("relationship", key, entry)
        resolutions = {self._key("loop", e): how for e, how in _pairs(deductions.loop_resolutions)}
        for entry in deductions.loop_ids:
            loop = self._get("loop", key := self._key("loop", entry))
            if loop is None or loop.note is None:
                self._unmatched("loop", entry)
            else:
                resolved, loop.note = loop.note | {"resolution": resolutions.get(key)}, None
                self._write("loop", "resolved", key, loop, resolved)

    def _key(self, kind: str, entry: str) -> str:
        """An entry may be the id, or the text itself."""
        return entry if self._get(kind, entry) else _id(kind, entry)

    def _get(self, kind: str, key: str) -> Item | None:
        items = self._model.items.get(kind)
        return items.get(key) if items else None

    def _put(
        self, kind: str, key: str, text: str, value: object, evidence: tuple[str, ...] | None = None
    ) -> Item:
        item, change = self._get(kind, key), "updated"
        if item is None:
            self._model.items_added += 1
            item, change = Item(self._model.items_added, text.strip()), "added"
            self._model.items.setdefault(kind, {})[key] = item
        self._write(kind, change, key, item, value, evidence)
        return item

    def _remove(self, kind: str, key: str, entry: str) -> None:
        if self._get(kind, key) is None:
            self._unmatched(kind, entry)
        else:
            self._write(kind, "removed", key, self._model.items[kind].pop(key), None)

    def _unmatched(self, kind: str, entry: str) -> None:
        self._rows.append(MemoryChange(*self._heading, kind, "unmatched", None, None, entry))

    def _write(
        self,
        kind: str,
        change: str,
        key: str,
        item: Item,
        value: object,
        evidence: tuple[str, ...] | None = None,
    ) -> None:
        encoded = None if value is None else json_text(value)
        self._rows.append(
            MemoryChange(
                *self._heading, kind, change, key, item.position, item.text, encoded, evidence
            )
        )


def _pairs(
    entries: dict[str, Any] | tuple[Attribute | Resolution, ...],
) -> Iterable[tuple[str, Any]]:
    if isinstance(entries, dict):
        return entries.items()
    return [(entry.key, entry.value) for entry in entries]


def _fold(text: str) -> str:
    return text.strip().casefold()


def _id(kind: str, text: str) -> str:
    """Derived from the text, so that a replay gives the same ids. It is store format."""
    return f"{kind}-{xxh3_64_hexdigest(_fold(text).encode())}"
