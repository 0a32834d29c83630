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
        changes = {} if self.keep_text else self._without_words(event)
        is_prose = isinstance(event, Answer) and event.kind == "prose"
        for name, value in (asdict(event) | changes).items():
            if value:
                changes[name] = clean_field(
                    "prose" if is_prose and name == "question" else name, value
                )
        return replace(event, **changes)

    @staticmethod
    def id(text: str) -> str:
        return _clean_id(text)

    def _without_words(self, event: Event) -> dict[str, Any]:
        if isinstance(event, Answer):
            wordless = {"question": None, "options": (), "proceeds": None, "answer": None}
            return wordless | {"verdict": self.verdicts.verdict(event)}
        if isinstance(event, Episode):
            return {"details": {k: v for k, v in event.details.items() if k != "summary"}}
        return {"correction": None} if isinstance(event, Veto) else {}


def clean_field(name: str, value: Any) -> Any:
    if name in _OURS:
        return value
    if isinstance(value, str):
        return (
            _clean_id(value) if name in _IDS else _excerpt(value, *_KEPT.get(name, _USUALLY_KEPT))
        )
    if isinstance(value, dict):  # its keys are ours
        return {key: clean_field(key, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return tuple(clean_field(name, item) for item in value[:_MAX_ITEMS])
    return value


@lru_cache(maxsize=256)
def _clean_id(text: str) -> str:
    if _USUAL_ID.fullmatch(text):
        return text
    is_plain = 0 < len(text) <= _MAX_ID and not holds_key(text) and without_homes(text) == text
    return text if is_plain else xxh3_128_hexdigest(text.encode())


def _excerpt(text: str, head: int, tail: int) -> str:
    if len(text) > head + tail + 2 * _MARGIN:
        text = f"{text[: head + _MARGIN]}\n{text[-tail - _MARGIN :]}"
        return _cut(_scrub(text), head, tail)
    text = _scrub(text)
    return text if len(text) <= head + tail else _cut(text, head, tail)


def _cut(text: str, head: int, tail: int) -> str:
    start, end = text[:head], text[max(head, len(text) - tail) :] if tail else ""
    return f"{start}\n…\n{end}" if start and end else f"{start}…{end}"


_scrub = lru_cache(maxsize=2048)(scrub)  # tools, files and commands come again and again
