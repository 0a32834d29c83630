"""What of an event may be stored or sent. Every imported event passes through here."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from msgspec.structs import asdict, replace
from xxhash import xxh3_128_hexdigest

from beliefwax.producer.importers.secrets import holds_key, scrub, without_homes
from beliefwax.schemas.events import Event
from beliefwax.schemas.places import Episode
from beliefwax.schemas.queen import Answer, Veto
from beliefwax.schemas.verdicts import AnswerReader

AnyEvent = TypeVar("AnyEvent", bound=Event)

_IDS = {"id", "episode_id", "owner_agent_id", "session", "commit"}
_OURS = {"source", "outcome", "kind", "verdict", "channel", "tags", "dismissed"}
_KEPT = {"command_line": (2000, 0), "answer": (2000, 0), "error": (300, 300), "prose": (0, 600)}
"""Characters from the start, and from the end."""
_USUALLY_KEPT = (600, 0)
_MARGIN = 4000  # scrubbed beyond a cut, so that no secret is cut before it is recognised
_MAX_ITEMS = 1000
_MAX_ID = 200
_USUAL_ID = re.compile(r"(toolu|call)_[a-zA-Z0-9]{1,40}|[0-9a-f-]{1,64}")


@dataclass(frozen=True)
class Privacy:
    verdicts: AnswerReader
    keep_text: bool = True

    def clean(self, event: AnyEvent) -> AnyEvent:
        """The event with no secrets or home folders, and with its texts cut to length."""
        if not self.keep_text:
            event = replace(event, **self._without_words(event))
        changes = _changes(asdict(event))
        if isinstance(event, Answer) and event.kind == "prose" and event.question:
            changes["question"] = clean_text("prose", event.question)
        return replace(event, **changes) if changes else event

    def _without_words(self, event: Event) -> dict[str, Any]:
        if isinstance(event, Answer):
            wordless = {"question": None, "options": (), "proceeds": None, "answer": None}
            return wordless | {"verdict": self.verdicts.verdict(event)}
        if isinstance(event, Episode):
            return {"details": {k: v for k, v in event.details.items() if k != "summary"}}
        return {"correction": None} if isinstance(event, Veto) else {}


def clean_text(field: str, text: str) -> str:
    return _clean_id(text) if field in _IDS else _excerpt(text, *_KEPT.get(field, _USUALLY_KEPT))


_clean_short = lru_cache(maxsize=4096)(clean_text)  # tools, files and commands come again and again


def _changes(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that cleaning changes. The names are ours, and stay."""
    changes: dict[str, Any] = {}
    for name, value in fields.items():
        if not value or name in _OURS:
            continue
        kind = type(value)
        if kind is str:
            cleaned = (_clean_short if len(value) < _MARGIN else clean_text)(name, value)
            if cleaned != value:
                changes[name] = cleaned
        elif kind is dict:
            if inner := _changes(value):
                changes[name] = value | inner
        elif kind is tuple or kind is list:
            changes[name] = tuple(clean_text(name, item) for item in value[:_MAX_ITEMS])
    return changes


def _clean_id(text: str) -> str:
    if _USUAL_ID.fullmatch(text):
        return text
    is_plain = len(text) <= _MAX_ID and not holds_key(text) and without_homes(text) == text
    return text if is_plain else xxh3_128_hexdigest(text.encode())


def _excerpt(text: str, head: int, tail: int) -> str:
    if len(text) > head + tail + 2 * _MARGIN:
        text = f"{text[: head + _MARGIN]}\n{text[-tail - _MARGIN :]}"
        return _cut(scrub(text), head, tail)
    text = scrub(text)
    return text if len(text) <= head + tail else _cut(text, head, tail)


def _cut(text: str, head: int, tail: int) -> str:
    start, end = text[:head], text[max(head, len(text) - tail) :] if tail else ""
    return f"{start}\n…\n{end}" if start and end else f"{start}…{end}"
