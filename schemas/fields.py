"""What the events of scenes, memory and vitals share."""

from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta

from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.events import Event, Instant

Name = Annotated[str, Meta(min_length=1, max_length=512)]
"""Bounded, since one event may copy a name into many rows."""

_encode = msgspec.json.Encoder().encode


def require(event: Event, kind: str, fields: Iterable[str]) -> None:
    """Refuse an event that lacks a field which its `type` needs."""
    for field in fields:
        if getattr(event, field) is None:
            raise InvalidEvent(f"{field.rstrip('_')}: missing; the type `{kind}` needs it")


def greatest(seen: Instant | None, time: Instant | None) -> Instant | None:
    """The next `seen_time`. It never falls, so `--as-of` always reads a prefix of the log."""
    return time if seen is None or (time is not None and time > seen) else seen


def json_text(value: object) -> str:
    """How a ledger holds a value that has no column type."""
    return _encode(value).decode()
