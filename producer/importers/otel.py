"""Claude Code's OpenTelemetry events, as a collector writes them in OTLP JSON.

They alone show approved permissions as well as rejected ones.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from beliefwax.producer.importers.calls import Call, Session
from beliefwax.producer.importers.claude_lines import Input
from beliefwax.producer.importers.claude_questions import ASKING_TOOLS
from beliefwax.producer.importers.lines import lenient
from beliefwax.producer.importers.reader import Context, LogReader, utc
from beliefwax.producer.importers.workspace import workspace_at
from beliefwax.schemas.events import Event
from beliefwax.schemas.queen import Answer

_PASSED_OVER = {"user_prompt", "api_request", "api_error"}
_PROJECT_ATTRIBUTES = ("repo", "repository", "vcs.repository.name", "project", "project.name")


class _Attribute(Struct):
    key: str
    value: dict[str, Any] = {}


class _Attributed(Struct, rename="camel"):
    attributes: list[_Attribute] = []

    def plain(self) -> dict[str, str]:
        return {each.key: str(value) for each in self.attributes for value in each.value.values()}


class _Record(_Attributed):
    time_unix_nano: int | str = 0
    body: dict[str, Any] | None = None


class _Scope(Struct, rename="camel"):
    log_records: list[_Record] = []


class _Resource(Struct, rename="camel"):
    resource: _Attributed = msgspec.field(default_factory=_Attributed)
    scope_logs: list[_Scope] = []


class _Export(Struct, rename="camel"):
    resource_logs: list[_Resource] | None = None


class _Parameters(Input):
    full_command: str | None = None
    bash_command: str | None = None


class _Fields(Struct, kw_only=True):
    session: str = msgspec.field(name="session.id")
    time: datetime = msgspec.field(name="event.timestamp")
    sequence: str = msgspec.field(name="event.sequence", default="")
    email: str | None = msgspec.field(name="user.email", default=None)
    user: str | None = msgspec.field(name="user.id", default=None)
    tool_name: str = "unknown"
    tool_use_id: str | None = None
    tool_input: str = "{}"
    tool_parameters: str = "{}"
    success: bool = True
    duration_ms: float | None = None
    error: str | None = None
    error_type: str | None = None
    decision: str = ""
    source: str = ""


_decode = msgspec.json.Decoder(_Export).decode


class OpenTelemetry(LogReader):
    source = "otel"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._approved: dict[str, Answer] = {}
        """They wait for their call's result, which names the command."""

    @staticmethod
    def recognises(line: dict[str, object]) -> bool:
        return "resourceLogs" in line

    def read(self, line: bytes) -> Iterator[Event]:
        resources = _decode(line).resource_logs
        if resources is None:
            self.context.unknown_lines["no resourceLogs"] += 1
        for resource in resources or ():
            shared = resource.resource.plain()
            for scope in resource.scope_logs:
                for record in scope.log_records:
                    yield from self._read_record(record, shared | record.plain())

    def unfinished(self) -> Iterator[Event]:
        yield from self._approved.values()

    def _read_record(self, record: _Record, attributes: dict[str, str]) -> Iterator[Event]:
        name = attributes.get("event.name") or str((record.body or {}).get("stringValue", ""))
        name = name.removeprefix("claude_code.")
        if name not in ("tool_result", "tool_decision"):
            if name not in _PASSED_OVER:
                self.context.unknown_lines[name] += 1
            return
        try:
            when = datetime.fromtimestamp(int(record.time_unix_nano) / 1e9, UTC).isoformat()
            fields = msgspec.convert({"event.timestamp": when} | attributes, _Fields, strict=False)
        except (ValueError, OverflowError):
            self.context.unknown_lines[f"{name} that cannot be read"] += 1
            return
        call = self._call(fields, attributes)
        yield from (
            self._result(call, fields) if name == "tool_result" else self._decide(call, fields)
        )

    def _call(self, fields: _Fields, attributes: dict[str, str]) -> Call:
        repo = next(filter(None, map(attributes.get, _PROJECT_ATTRIBUTES)), None)
        engineer = self.context.engineer or fields.email or fields.user
        session = Session(self.source, fields.session, engineer, repo)
        time = utc(fields.time)
        id = fields.tool_use_id or f"{session.id}:{time.isoformat()}:{fields.sequence}"
        call = Call(session, id, fields.tool_name, time)
        for text in (fields.tool_parameters, fields.tool_input):
            given = lenient(text, _Parameters) or _Parameters()
            if call.tool == "Bash":
                whole = given.command or given.full_command or given.bash_command
                call.command_line = whole or call.command_line
            call.summary = given.description or call.summary
            if path := given.file_path:
                call.touches([self._file(path)])
        return call

    def _file(self, path: str) -> str:
        workspace = workspace_at(path.rpartition("/")[0])
        return workspace.file(path) if workspace.clone else path

    def _result(self, call: Call, fields: _Fields) -> Iterator[Event]:
        if approved_at := self._approved_at(call):
            yield replace(call.permission(one_sided=False), time=approved_at, verdict="accepted")
        seconds = None if fields.duration_ms is None else fields.duration_ms / 1000
        error = fields.error or fields.error_type
        if fields.decision == "reject":
            yield call.episode("rejected")
        else:
            yield call.episode("ok" if fields.success else "failed", seconds, error=error)

    def _approved_at(self, call: Call) -> datetime | None:
        approval = self._approved.pop(call.id, None)
        return approval.time if approval else None

    def _decide(self, call: Call, fields: _Fields) -> Iterator[Event]:
        by_person = fields.source.startswith("user")
        if fields.decision == "reject":
            yield call.episode("rejected" if by_person else "denied")
        if fields.source == "user_abort":
            yield call.session.interruption(call.id, call.time)
        if not by_person or call.tool in ASKING_TOOLS:
            return
        question = call.permission(one_sided=False)
        if fields.decision == "accept":
            self._approved[call.id] = replace(question, verdict="accepted")
        elif fields.decision == "reject":
            yield replace(question, verdict="redirected")
