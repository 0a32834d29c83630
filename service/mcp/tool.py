"""What a tool is, and what it works with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import Event
from beliefwax.schemas.rules import Rules
from beliefwax.service.live import LiveStore
from beliefwax.service.mcp.replies import Reply

if TYPE_CHECKING:  # the stdio command uses neither, and a client waits for its start
    from beliefwax.service.intake import Intake
    from beliefwax.service.routes.distill import Distilling

RETRY_ID = (
    "A new id for each, such as a few words and the time of day. "
    "Reuse one only to retry: it is never applied twice."
)
UNLESS_RETRIED = "If this was no retry, send it with a new id."

_HEADLINES = {
    "applied": "Recorded.",
    "accepted": "Saved, but the server is behind, so reads do not show it yet. Do not resend it.",
    "ignored": "Ignored, so nothing changed.",
    "duplicate": f"Already recorded under this id, and not applied again. {UNLESS_RETRIED}",
    "unchanged": "Nothing changed: it weighs too little, or this id is already recorded.",
}


class Written(NamedTuple):
    is_applied: bool
    """Whether this call changed the store, and the next read will see that."""
    headline: str
    warnings: list[str]


@dataclass(frozen=True)
class Backend:
    """With no `intake`, only tools that read may be called."""

    store: LiveStore
    intake: "Intake | None" = None
    distilling: "Distilling | None" = None

    async def rules(self) -> Rules:
        return await self.store.compute(lambda: self.store.view().rules, quick=True)

    async def write(self, event: Event) -> Written:
        assert self.intake is not None
        receipt = await self.intake.post(event.stream, [msgspec.json.encode(event)], wait=True)
        record = receipt.records[0]
        if record.outcome == "refused":
            raise BeliefwaxError(str(record.reason))
        reasons = [record.reason] if record.outcome == "ignored" and record.reason else []
        return Written(record.outcome == "applied", _HEADLINES[record.outcome], reasons)


@dataclass(frozen=True)
class Tool:
    name: str
    title: str
    description: str
    arguments: type
    run: Callable[[Backend, Any], Awaitable[Reply]]
    writes: bool = False
    """Such a tool must be safe to retry."""
    removes: bool = False
    asks_a_model: bool = False
