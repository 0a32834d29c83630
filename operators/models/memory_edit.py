"""How one delta changes one model."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import astuple

from beliefwax.operators.models.memory_ids import aliases_of, find_id, fold, ids_of, text_id
from beliefwax.operators.models.memory_state import Item, Model
from beliefwax.schemas.events import Instant
from beliefwax.schemas.fields import json_text
from beliefwax.schemas.ledgers import Row
from beliefwax.schemas.memory import (
    Additions,
    Attribute,
    Deductions,
    EntityDelta,
    MemoryChange,
    Part,
    Resolution,
    plain_text,
)

Heading = tuple[str, str, Instant | None, Instant | None]
"""The columns that all of a record's rows share."""

_NO_DEDUCTIONS = Deductions()


class Edit:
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
        if delta.deductions != _NO_DEDUCTIONS:
            self._deduct(delta.deductions)  # first, so that a delta never removes what it adds
        self._add(delta.additions)
        if delta.additions.unread:
            self._unread("additions", delta.additions.unread)
        if delta.deductions.unread:
            self._unread("deductions", delta.deductions.unread)
        if delta.summary is not None:
            model.summaries += 1
            item = Item(model.summaries, delta.summary.user_intent)
            self._write(
                "summary", "added", f"summary-{model.summaries}", item, _whole(delta.summary)
            )

    def _add(self, additions: Additions) -> None:
        for field in additions.schema:
            if self._get("schema", field.key) is None:
                self._put("schema", field.key, field.key, _whole(field))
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
                self._put("relationship", key, link.target, _whole(link))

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
        return find_id(ids_of(kind, entry), known, aliases)

    def _learn(self, kind: str, text: str) -> str:
        """The id of an item that is added. Other spellings lead to it from here on."""
        ids = ids_of(kind, text)
        key = find_id(ids, self._model.items.get(kind, {}), self._model.aliases)
        self._model.aliases |= aliases_of(ids, key)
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
        for alias in aliases_of(ids_of(kind, item.text), key):
            if self._model.aliases.get(alias) == key:
                del self._model.aliases[alias]
        self._write(kind, "removed", key, item, None)

    def _unread(self, part: str, entries: dict[str, Any]) -> None:
        for key, value in entries.items():
            self._unmatched("unread", f"{part}.{key}", json_text(value))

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
        encoded = None if value is None else json_text(value)
        self._rows.append(
            MemoryChange(
                *self._heading, kind, change, key, item.position, item.text, encoded, evidence
            )
        )


def _whole(part: Part) -> dict[str, Any]:
    """With its defaults, which it would omit."""
    return dict(zip(part.__struct_encode_fields__, astuple(part), strict=True))


def _pairs(
    entries: dict[str, Any] | tuple[Attribute | Resolution, ...],
) -> Iterable[tuple[str, Any]]:
    if isinstance(entries, dict):
        return entries.items()
    return [(entry.key, entry.value) for entry in entries]


def _link_id(kind: str, target: str) -> str:
    return text_id("relationship", f"{text_id('type', kind)} {fold(target)}")
