"""What is held of an agent's memory. The fields of these structs are store format."""

from typing import Any

from msgspec import Struct

from beliefwax.operators.models.memory_ids import Aliases, aliases_of, ids_of
from beliefwax.schemas.events import Instant
from beliefwax.schemas.memory import (
    plain_text,
)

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
                self.aliases |= aliases_of(ids_of(kind, item.text), key)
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
                self.aliases |= aliases_of(ids_of("model", model.entity), key)
                model.index_spellings()
            self.is_indexed = True
