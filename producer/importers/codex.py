"""Codex's rollouts."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from beliefwax.producer.importers.calls import Call, Session, closing_question
from beliefwax.producer.importers.codex_lines import (
    ENVELOPES,
    Arguments,
    Line,
    Payload,
    Result,
    approved_prefixes,
    kind_of,
    patched_files,
    result_of,
)
from beliefwax.producer.importers.lines import lenient
from beliefwax.producer.importers.notes import digest
from beliefwax.producer.importers.reader import Context, LogReader, utc
from beliefwax.producer.importers.workspace import NOWHERE, workspace_at
from beliefwax.schemas.events import Event
from beliefwax.schemas.queen import Answer

_CALLS = {"function_call", "custom_tool_call"}
_OUTPUTS = {"function_call_output", "custom_tool_call_output"}
_TURNS = {"task_started", "agent_message", "user_message", "turn_aborted"}
_READ = {"session_meta", "exec_command_end", "message", *_CALLS, *_OUTPUTS, *_TURNS}
_PASSED_OVER = re.compile(
    r"turn_context|(context_)?compacted|token_count|(agent_)?reasoning|task_complete"
    r"|web_search_\w+|thread_name_updated|collab_\w+|dynamic_tool_call_\w+|\w+_(begin|end)"
)

_decode = msgspec.json.Decoder(Line).decode


@dataclass
class _Started:
    call: Call
    given: Arguments
    added: dict[str, str]
    """The lines that its patch adds, by file."""
    seconds: float = 0.0
    ended: Payload | None = None
    """Its `exec_command_end`, if that came before its output."""


class Codex(LogReader):
    source = "codex"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._session: Session | None = None
        self._workspace = NOWHERE
        self._is_attended = True
        self._turn = ""
        self._prose: Answer | None = None
        self._calls: dict[str, _Started] = {}
        self._running: dict[str, _Started] = {}
        """Calls whose process outlived their output."""
        self._processes: dict[str, str] = {}
        """Each process's call."""
        self._escalations: list[Call] = []
        self._approved: set[tuple[str, ...]] = set()

    @staticmethod
    def folders() -> list[Path]:
        home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        return [home / "sessions", home / "archived_sessions"]

    @staticmethod
    def recognises(line: dict[str, object]) -> bool:
        return line.get("type") == "session_meta" and "payload" in line

    def read(self, line: bytes) -> Iterator[Event]:
        try:
            entry = _decode(line)
            kind = entry.payload.type if entry.type in ENVELOPES else entry.type
        except msgspec.ValidationError:
            if (kind := kind_of(line)) in _READ:
                raise
        if kind not in _READ:
            if not _PASSED_OVER.fullmatch(kind):
                self.context.unknown_lines[kind] += 1
            return
        if entry.timestamp is None:
            raise msgspec.ValidationError("no timestamp")
        payload, time = entry.payload, utc(entry.timestamp)
        if self._session is None:  # a fork repeats its parent's session_meta after its own
            self._session = self._open(payload) if kind == "session_meta" else None
        elif kind in _CALLS and payload.call_id:
            yield from self._begin(self._session, payload, time)
        elif kind in _OUTPUTS and payload.call_id in self._calls:
            yield from self._end(self._calls.pop(payload.call_id), payload, time)
        elif kind == "exec_command_end":
            yield from self._exit(payload)
        elif kind == "message" and payload.role == "developer":
            yield from self._approve(payload.text())
        elif kind in _TURNS:
            yield from self._converse(self._session, kind, payload, time)

    def unfinished(self) -> Iterator[Event]:
        for started in self._running.values():
            yield started.call.episode("unfinished", started.seconds)

    def _open(self, meta: Payload) -> Session:
        self._workspace = workspace_at(meta.cwd, meta.git and meta.git.repository_url)
        self.context.notes.note_clone(self._workspace.clone)
        self._is_attended = meta.source != "exec" and not isinstance(meta.source, dict)
        root, name, _ = self._workspace
        return Session(self.source, meta.id or "", self.context.engineer, name, root)

    def _begin(self, session: Session, payload: Payload, time: datetime) -> Iterator[Event]:
        self._prose = None
        given = lenient(payload.arguments, Arguments) or Arguments()
        call = Call(session, payload.call_id, payload.name or "unknown", time, given.command_line())
        call.summary = given.justification
        added = {}
        if call.tool == "apply_patch":
            patched = patched_files(payload.input or given.input)
            added = {self._workspace.file(path): lines for path, lines in patched.items()}
            call.touches(added)
        self._calls[call.id] = _Started(call, given, added)
        if given.is_escalated():
            call.details = {"escalated": True, "prefix_rule": given.prefix_rule or None}
            if any(_begins_with(call, prefix) for prefix in self._approved):
                call.details["rule_saved"] = True
            self._escalations.append(call)
            yield _escalation(call)

    def _end(self, started: _Started, payload: Payload, time: datetime) -> Iterator[Event]:
        call, result = started.call, result_of(payload.text())
        if result.outcome == "rejected" and call.details:
            yield replace(_escalation(call), verdict="redirected", answered_time=time)
        if polled := self._processes.get(str(started.given.session_id)):
            yield from self._poll(call, polled, result)
            return
        elapsed = (time - call.time).total_seconds()
        started.seconds = elapsed if result.seconds is None else result.seconds
        if result.process is None:
            yield self._finish(started, result)
            return
        self._processes[result.process] = call.id
        self._running[call.id] = started
        self.context.notes.note_commits(call, result.output)
        if started.ended is not None:
            yield from self._exit(started.ended)

    def _poll(self, poll: Call, polled: str, result: Result) -> Iterator[Event]:
        """The time and the exit that a poll shows are its command's, and count there alone."""
        if started := self._running.get(polled):
            started.seconds += result.seconds or 0.0
            if result.exit_code is not None:
                yield self._finish(self._running.pop(polled), result, tick=1)
        is_about_command = result.exit_code is not None or result.process is not None
        yield poll.episode("ok" if is_about_command else result.outcome, error=result.output)

    def _exit(self, end: Payload) -> Iterator[Event]:
        if end.call_id in self._calls:
            self._calls[end.call_id].ended = end
        elif end.call_id in self._running and end.exit_code is not None:
            started = self._running.pop(end.call_id)
            started.ended = end
            yield self._finish(started, Result.of_exit(end.exit_code, end.aggregated_output), 1)

    def _finish(self, started: _Started, result: Result, tick: int | None = None) -> Event:
        """A call that may have gone out as unfinished has tick 1, to be no duplicate of that."""
        call, notes, end = started.call, self.context.notes, started.ended
        notes.note_commits(call, result.output)
        if result.outcome == "ok":
            for file, lines in started.added.items():
                notes.note_edit(call, file, lines)
        seconds = end.duration.seconds() if end and end.duration else started.seconds
        return call.episode(
            result.outcome, seconds, error=result.output, exit_code=result.exit_code, tick=tick
        )

    def _approve(self, text: str) -> Iterator[Event]:
        prefixes = approved_prefixes(text)
        self._approved.update(prefixes)
        if text.startswith("Approved command prefix saved"):
            for prefix in prefixes:
                asked = (call for call in reversed(self._escalations) if _begins_with(call, prefix))
                if call := next(asked, None):
                    yield replace(_escalation(call), verdict="accepted")

    def _converse(
        self, session: Session, kind: str, payload: Payload, time: datetime
    ) -> Iterator[Event]:
        # Lines have no ids, and a fork gives them new times. Turns keep theirs.
        if kind == "task_started":
            self._turn, self._escalations = payload.turn_id or "", []
        elif kind == "turn_aborted":
            self._prose = None
            if payload.reason in (None, "interrupted"):
                yield session.interruption(payload.turn_id or f"{session.id}:{time}", time)
        elif kind == "agent_message":
            question = closing_question(payload.message) if self._is_attended else None
            id = f"{self._turn or session.id}:{digest(payload.message) % 2**32:08x}"
            self._prose = session.question(id, "prose", time, question) if question else None
        elif self._prose is not None:
            yield replace(self._prose, answer=payload.message, answered_time=time)
            self._prose = None


def _escalation(call: Call) -> Answer:
    """One-sided, since the decision is rarely logged, and a saved rule may have made it."""
    return call.permission(one_sided=True, question=call.summary)


def _begins_with(call: Call, prefix: tuple[str, ...]) -> bool:
    is_whole_script = prefix[1:] == ("-lc", call.command_line)
    return is_whole_script or _words((call.command_line or "")[:4000])[: len(prefix)] == prefix


@lru_cache(maxsize=64)
def _words(command_line: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command_line))
    except ValueError:
        return ()
