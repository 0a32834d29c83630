"""A call in one file and its result in another, whichever is read first."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from beliefwax.producer.importers.calls import Call, Outcome, Session
from beliefwax.producer.importers.notes import Notes
from beliefwax.producer.importers.privacy import clean_text
from beliefwax.schemas.places import Episode


class Ending(NamedTuple):
    time: datetime
    outcome: Outcome
    exit_code: int | None
    output: str

    def of(self, call: Call, *, is_question: bool = False) -> Episode:
        """A wait for a person is the answer's time, and not the tool's."""
        was_waiting = is_question or self.outcome == "rejected"
        seconds = None if was_waiting else (self.time - call.time).total_seconds()
        return call.episode(self.outcome, seconds, error=self.output, exit_code=self.exit_code)


def lone_call(notes: Notes, call: Call) -> Iterator[Episode]:
    notes.put(f"call {call.id}", "", notes.privacy.clean(call.episode("unfinished")))
    for ending in notes.get(f"result {call.id}", Ending):
        yield ending.of(call)


def lone_result(notes: Notes, call_id: str, ending: Ending) -> Iterator[Episode]:
    error = clean_text("error", ending.output) if ending.outcome == "failed" else ""
    notes.put(f"result {call_id}", "", ending._replace(output=error))
    for begun in notes.get(f"call {call_id}", Episode):
        said = begun.details
        session = Session(said["source"], said["session"], said.get("engineer"), said.get("repo"))
        call = Call(session, call_id, said["tool"], begun.time or ending.time)
        call.command_line, call.summary = said.get("command_line"), said.get("summary")
        call.touches([said["file"]] if "file" in said else [])
        yield ending.of(call)
