"""Claude Code's transcripts."""

import os
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from beliefwax.producer.importers.calls import Call, Outcome, Session
from beliefwax.producer.importers.claude_lines import Block, Input, Line, text_of
from beliefwax.producer.importers.claude_questions import ASKING_TOOLS, Dialogue
from beliefwax.producer.importers.halves import Ending, lone_call, lone_result
from beliefwax.producer.importers.reader import Context, LogReader, type_of, utc
from beliefwax.producer.importers.workspace import NOWHERE, workspace_at
from beliefwax.schemas.events import Event

_READ = {"user", "assistant", "attachment"}
_PASSED_OVER = re.compile(
    r"progress|system|summary|file-history-snapshot|queue-operation|(permission-)?mode|last-prompt"
    r"|(ai|custom)-title|pr-link|bridge-session|agent-name"
)
_MAX_EARLY = 32
_INTERRUPTED = "[Request interrupted"
_NOT_FAILURES: dict[Outcome, re.Pattern[str]] = {
    "rejected": re.compile(r"The user doesn't want to|Permission for this tool use was denied"),
    "interrupted": re.compile(re.escape(_INTERRUPTED)),
    "denied": re.compile(r"(?s)Permission (to use .* denied|for this action was denied)"),
    "cancelled": re.compile(r"Sibling tool call errored|Cancelled: parallel tool call"),
}
_WRAPPER = re.compile(r"</?tool_use_error>")
_EXIT_CODE = re.compile(r"Exit code (\d{1,9})\s*")

_decode = msgspec.json.Decoder(Line).decode


class ClaudeCode(LogReader):
    source = "claude-code"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._dialogues: dict[str, Dialogue] = {}
        self._calls: dict[str, tuple[Call, Input]] = {}
        self._early: dict[str, tuple[Block, Line]] = {}
        """Results that were written before their calls."""
        self._workspace = NOWHERE
        self._stopped_call: str | None = None

    @staticmethod
    def folders() -> list[Path]:
        return [Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "projects"]

    @staticmethod
    def recognises(line: dict[str, object]) -> bool:
        return "sessionId" in line and "type" in line

    def read(self, line: bytes) -> Iterator[Event]:
        try:
            entry = _decode(line)
            kind = entry.type
        except msgspec.ValidationError:  # other types of line have other shapes
            if (kind := type_of(line)) in _READ:
                raise
        if kind not in _READ:
            if not _PASSED_OVER.fullmatch(kind):
                self.context.unknown_lines[kind] += 1
            return
        dialogue, time = self._dialogue(entry), utc(entry.timestamp)
        content = entry.message.content
        blocks = [] if isinstance(content, str) else content
        if entry.attachment is not None:
            if entry.attachment.type == "queued_command":
                yield from dialogue.person_said(text_of(entry.attachment.prompt), None)
        elif kind == "assistant":
            self._stopped_call = None
            if (text := text_of(content)).strip() and not entry.is_sidechain:
                dialogue.agent_said(entry.uuid or f"{entry.session_id}:{time}", time, text)
            for block in blocks:
                if block.type == "tool_use" and block.id:
                    self._begin(dialogue, block, entry, time)
                    if early := self._early.pop(block.id, None):
                        yield from self._end(dialogue, *early)
        elif results := [block for block in blocks if block.type == "tool_result"]:
            for block in results:
                yield from self._end(dialogue, block, entry)
        elif not (entry.is_meta or entry.is_compact_summary or entry.is_sidechain):
            yield from self._hear(dialogue, entry, time)

    def unfinished(self) -> Iterator[Event]:
        for dialogue in self._dialogues.values():
            yield from dialogue.unfinished()
        for call, _ in self._calls.values():
            yield from lone_call(self.context.notes, call)
        for block, entry in self._early.values():
            yield from self._lone_result(block, entry)

    def _dialogue(self, entry: Line) -> Dialogue:
        # The agent's `cd` moves cwd, so the first folder stands for as long as it holds the rest.
        if entry.cwd and not self._workspace.holds(entry.cwd):
            self._workspace = workspace_at(entry.cwd)
            self.context.notes.note_clone(self._workspace.clone)
        if entry.session_id not in self._dialogues:
            session = Session(self.source, entry.session_id, self.context.engineer)
            self._dialogues[session.id] = Dialogue(session, self.context)
        dialogue = self._dialogues[entry.session_id]
        dialogue.session.repo, dialogue.session.root = self._workspace.name, self._workspace.root
        return dialogue

    def _begin(self, dialogue: Dialogue, block: Block, entry: Line, time: datetime) -> None:
        given = block.arguments()
        call = Call(dialogue.session, block.id, block.name or "unknown", time)
        call.command_line = given.command if block.name == "Bash" else None
        call.summary = given.description or given.pattern or given.query or given.url or given.skill
        if path := _path(block.name, given):
            call.touches([self._workspace.file(path, entry.cwd)])
        self._calls[call.id] = call, given
        dialogue.agent_called(call, given)

    def _end(self, dialogue: Dialogue, block: Block, entry: Line) -> Iterator[Event]:
        if block.tool_use_id not in self._calls:
            self._early[block.tool_use_id] = block, entry
            if len(self._early) > _MAX_EARLY:  # the oldest has no call in this file
                yield from self._lone_result(*self._early.pop(next(iter(self._early))))
            return
        call, given = self._calls.pop(block.tool_use_id)
        is_question = call.tool in ASKING_TOOLS
        ending = _ending(block, entry, with_output=is_question or bool(call.command_line))
        if ending.outcome in ("rejected", "interrupted"):
            self._stopped_call = call.id
        self._note(call, given, ending)
        yield ending.of(call, is_question=is_question)
        yield from dialogue.call_ended(call, ending, entry)

    def _lone_result(self, block: Block, entry: Line) -> Iterator[Event]:
        ending = _ending(block, entry, with_output=False)
        return lone_result(self.context.notes, block.tool_use_id, ending)

    def _hear(self, dialogue: Dialogue, entry: Line, time: datetime) -> Iterator[Event]:
        text = text_of(entry.message.content)
        if not text.startswith(_INTERRUPTED):
            yield from dialogue.person_said(text, time)
            return
        # Under its call's id, it is one with the same interruption from OpenTelemetry.
        about = self._stopped_call or entry.uuid or f"{entry.session_id}:{time}"
        self._stopped_call = None
        yield dialogue.session.interruption(about, time)

    def _note(self, call: Call, given: Input, ending: Ending) -> None:
        notes = self.context.notes
        notes.note_commits(call, ending.output)
        if ending.outcome == "ok" and call.files:
            for change in (given, *given.edits):
                if added := change.new_string or given.content:
                    notes.note_edit(call, call.files[0], added, change.old_string)


def _path(tool: str, given: Input) -> str | None:
    searched = given.path if tool in ("Grep", "Glob", "LS") else None
    return given.file_path or given.notebook_path or searched


def _ending(block: Block, entry: Line, *, with_output: bool) -> Ending:
    time = utc(entry.timestamp)
    if not block.is_error:
        return Ending(time, "ok", None, block.output() if with_output else "")
    output = _WRAPPER.sub("", block.output())
    if found := _EXIT_CODE.match(output):
        return Ending(time, "failed", int(found[1]), output[found.end() :] or output)
    known = (outcome for outcome, start in _NOT_FAILURES.items() if start.match(output))
    return Ending(time, next(known, "failed"), None, output)
