"""Memory: a language model proposes, and this applies.

Whatever can refuse a record is checked for the whole of it first, so nothing ever has to be undone.
Values, evidence and summaries live in the ledger alone.
"""

from collections import ChainMap
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import astuple

from beliefwax.operators.models.memory_ids import Aliases, aliases_of, find_id, fold, text_id
from beliefwax.operators.runtime.per_event import EventModel, Verdict
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Instant
from beliefwax.schemas.fields import greatest, json_text
from beliefwax.schemas.ledgers import Row
from beliefwax.schemas.memory import (
    MAX_GROWTH,
    MEMORY_CHANGES,
    Additions,
    Attribute,
    Deductions,
    Delta,
    EntityDelta,
    MemoryChange,
    Part,
    Resolution,
    plain_text,
)

Heading = tuple[str, str, Instant | None, Instant | None]
"""The columns that all of a record's rows share."""

_KNOWN_BY_TEXT = ("belief", "loop", "constraint")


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
    """The ids of the relationships with each target, by its plain text."""
    aliases: Aliases = {}

    def index_spellings(self) -> None:
        for kind in _KNOWN_BY_TEXT:
            for key, item in self.items.get(kind, {}).items():
                self.aliases |= aliases_of(kind, item.text, key)
        links, self.links = self.links, {}
        for target, keys in links.items():
            self.links.setdefault(plain_text(target), []).extend(keys)


class Mind(Struct, array_like=True, gc=False):
    seen_time: Instant | None = None
    models: dict[str, Model] = {}
    aliases: Aliases = {}
    is_indexed: bool = False
    """False in a snapshot of format 1, which has no aliases."""

    def __post_init__(self) -> None:
        if not self.is_indexed:
            for key, model in self.models.items():
                self.aliases |= aliases_of("model", model.entity, key)
                model.index_spellings()
            self.is_indexed = True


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
            _Edit(heading, model_id, model, rows).apply(delta, change)
        return rows


def _find_models(mind: Mind, deltas: Iterable[EntityDelta]) -> tuple[list[str], Aliases]:
    """Each delta's model, and the aliases that the mind gains. It changes nothing."""
    model_ids: list[str] = []
    gained: Aliases = {}
    known, aliases = ChainMap[str, Any]({}, mind.models), ChainMap(gained, mind.aliases)
    for index, delta in enumerate(deltas):
        if given := delta.model_id:
            model_id = given if given in known else aliases.get(given)
            if model_id is None:
                raise InvalidEvent(
                    f"deltas[{index}].modelId: unknown, as this agent has no model "
                    f"`{given[:40]}`; give null to find or create one by `entity`"
                )
        else:
            model_id = find_id("model", delta.entity, known, aliases)
            known[model_id] = None
            gained |= aliases_of("model", delta.entity, model_id)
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
        self._deduct(delta.deductions)  # first, so that a delta never removes what it adds
        self._add(delta.additions)
        for name, part in (("additions", delta.additions), ("deductions", delta.deductions)):
            for key, value in (part.unread or {}).items():
                self._unmatched("unread", f"{name}.{key}", json_text(value))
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
            self._put("belief", self._learn("belief", text), text, value, belief.evidence)
        for loop in additions.open_loops:
            known = self._get("loop", key := self._learn("loop", loop.description))
            if known is None or known.note is None:  # a resolved loop opens again
                note = {"trigger": loop.trigger, "priority": loop.priority}
                self._put("loop", key, loop.description, note).note = note
        for constraint in additions.constraints:
            known = self._get(
                "constraint", key := self._learn("constraint", constraint.description)
            )
            was = known and known.note and known.note["type"]
            if was not in ("hard", constraint.type):
                note = {"type": constraint.type, "source": constraint.source}
                self._put("constraint", key, constraint.description, note).note = note
        for link in additions.relationships:
            links = self._model.links.setdefault(plain_text(link.target), [])
            first = self._model.items["relationship"][links[0]].text if links else link.target
            own, key = (_link_id(link.type, target) for target in (link.target, first))
            if not (self._get("relationship", own) or self._get("relationship", key)):
                links.append(key)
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
            for key in self._model.links.pop(plain_text(entry), [""]):
                self._remove("relationship", key, entry)
        given = {e: how for e, how in _pairs(deductions.loop_resolutions) if how is not None}
        resolutions = {self._key("loop", entry): how for entry, how in given.items()}
        entries = {self._key("loop", entry): entry for entry in (*deductions.loop_ids, *given)}
        for key, entry in entries.items():
            loop = self._get("loop", key)
            if loop is None or loop.note is None:
                self._unmatched("loop", entry)
            else:
                resolved, loop.note = loop.note | {"resolution": resolutions.get(key)}, None
                self._write("loop", "resolved", key, loop, resolved)

    def _key(self, kind: str, entry: str) -> str:
        """An entry may be the id, or the text itself."""
        known, aliases = self._model.items.get(kind, {}), self._model.aliases
        for key in (entry, aliases.get(entry, entry)):
            if key in known:
                return key
        return find_id(kind, entry, known, aliases)

    def _learn(self, kind: str, text: str) -> str:
        """The id of an item that is added. Other spellings lead to it from here on."""
        key = find_id(kind, text, self._model.items.get(kind, {}), self._model.aliases)
        self._model.aliases |= aliases_of(kind, text, key)
        return key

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
            return
        item = self._model.items[kind].pop(key)
        for alias in aliases_of(kind, item.text, key):
            if self._model.aliases.get(alias) == key:
                del self._model.aliases[alias]
        self._write(kind, "removed", key, item, None)

    def _unmatched(self, kind: str, entry: str, value: str | None = None) -> None:
        self._rows.append(MemoryChange(*self._heading, kind, "unmatched", None, None, entry, value))

    def _write(
        self,
        kind: str,
        change: str,
        key: str,
        item: Item,
        value: object,
        evidence: tuple[str, ...] | None = None,
    ) -> None:
        if isinstance(value, Part):  # with its defaults, which it would omit
            value = dict(zip(value.__struct_encode_fields__, astuple(value), strict=True))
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


def _link_id(kind: str, target: str) -> str:
    return text_id("relationship", f"{text_id('type', kind)} {fold(target)}")
