"""Claude Code's OpenTelemetry events, one export at a time, as a server receives them."""

import sqlite3
from collections import OrderedDict
from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec.structs import replace

from beliefwax.producer.importers.calls import Call
from beliefwax.producer.importers.lines import repair
from beliefwax.producer.importers.notes import Notes, digest
from beliefwax.producer.importers.otel import OpenTelemetry
from beliefwax.producer.importers.privacy import Privacy
from beliefwax.producer.importers.reader import Context
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import Event

_APPROVALS_KEPT = 10_000


class LiveTelemetry(OpenTelemetry):
    """No event waits for a later export, and an export that is sent again gives the same events."""

    def __init__(self, privacy: Privacy) -> None:
        notes = Notes(sqlite3.connect(":memory:", check_same_thread=False), privacy)
        super().__init__(Context(None, notes, privacy.verdicts))
        self._earlier: OrderedDict[int, datetime | None] = OrderedDict()
        """Approvals of earlier exports. A result gives one again, with its command."""

    def events(self, export: bytes) -> tuple[list[Event], int]:
        """Its events, with no secrets; and how many of its records of tools could not be read."""
        self.context.unknown_lines.clear()
        self._approved.clear()
        try:
            events = self._whole(export)
        except (ValueError, RecursionError, OverflowError) as error:
            raise BeliefwaxError(
                f"the body is not an export of logs in OTLP JSON: {error}"
            ) from None
        events += self.unfinished()
        skipped = self.context.unknown_lines
        unread = sum(count for kind, count in skipped.items() if kind.endswith("cannot be read"))
        return list(map(self.context.notes.privacy.clean, events)), unread

    def unfinished(self) -> Iterator[Event]:
        for id, approval in self._approved.items():
            self._earlier[digest(id)] = approval.time
            if len(self._earlier) > _APPROVALS_KEPT:
                self._earlier.popitem(last=False)
            # Of two versions the queen keeps the one with words, which the result's will have.
            yield (
                approval if approval.command or approval.files else replace(approval, question=None)
            )

    def _whole(self, export: bytes) -> list[Event]:
        try:
            return [*self.read(export)]
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeError):  # as where a text was cut inside an emoji
            return [event for line in repair(export) or [export] for event in self.read(line)]

    def _approved_at(self, call: Call) -> datetime | None:
        return super()._approved_at(call) or self._earlier.get(digest(call.id))

    def _file(self, path: str) -> str:
        """The sender chose it, so it is never looked up on this machine."""
        return path
