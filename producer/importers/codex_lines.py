"""The parts of a Codex rollout that are read, and the texts in which it reports."""

import re
import shlex
from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Raw, Struct, field, json

from beliefwax.producer.importers.calls import Outcome
from beliefwax.producer.importers.lines import lenient
from beliefwax.producer.importers.reader import type_of

ENVELOPES = ("event_msg", "response_item")
"""Types of line whose payload's type says what they are."""

_OUTPUT = re.compile(r"^Output:(?:\n|$)", re.MULTILINE)
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,10})$", re.MULTILINE)
_PROCESS = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_WALL_TIME = re.compile(r"^Wall time: (\d+(?:\.\d+)?) seconds$", re.MULTILINE)
_TOOL_ERROR = re.compile(r"(exec_command|apply_patch verification|collab spawn|write_stdin) failed")
_REJECTED = re.compile(r"(exec_command failed.*|exec command |patch )rejected by user", re.DOTALL)
_PATCHED = re.compile(r"^\*\*\* (?:Update|Add|Delete) File: (.+)$", re.MULTILINE)
_PREFIX = re.compile(r'- (\[".*"\])$', re.MULTILINE)


class Git(Struct):
    repository_url: str | None = None


class Duration(Struct):
    secs: float = 0
    nanos: float = 0

    def seconds(self) -> float:
        return self.secs + self.nanos / 1e9


class Part(Struct):
    text: str = ""


class Payload(Struct):
    type: str = ""
    id: str | None = None
    cwd: str = ""
    git: Git | None = None
    source: Any = None
    turn_id: str | None = None
    reason: str | None = None
    role: str = ""
    message: str = ""
    content: list[Part] | None = None
    call_id: str = ""
    name: str = ""
    arguments: str = "{}"
    input: str = ""
    output: str | list[Part] = ""
    exit_code: int | None = None
    duration: Duration | None = None
    aggregated_output: str = ""

    def text(self) -> str:
        parts = self.content or self.output
        return parts if isinstance(parts, str) else "\n".join(part.text for part in parts)


class Line(Struct):
    type: str
    timestamp: datetime | None = None
    payload: Payload = field(default_factory=Payload)


class _Outline(Struct):
    type: str
    payload: Raw = Raw(b"{}")


def kind_of(line: bytes) -> str:
    """Of a line that is no `Line`: a kind that is not known may have any shape."""
    outline = json.decode(line, type=_Outline)
    return type_of(outline.payload) if outline.type in ENVELOPES else outline.type


class Arguments(Struct):
    cmd: str | None = None
    command: str | list[str] | None = None
    input: str = ""
    session_id: int | str | None = None
    justification: str | None = None
    prefix_rule: list[str] | None = None
    sandbox_permissions: str | None = None
    with_escalated_permissions: bool | None = None

    def command_line(self) -> str | None:
        if not isinstance(self.command, list):
            return self.cmd or self.command
        is_script = len(self.command) == 3 and self.command[1] in ("-lc", "-c")
        return self.command[2] if is_script else shlex.join(self.command)

    def is_escalated(self) -> bool:
        return self.sandbox_permissions == "require_escalated" or bool(
            self.with_escalated_permissions
        )


class Result(NamedTuple):
    outcome: Outcome
    output: str = ""
    exit_code: int | None = None
    seconds: float | None = None
    process: str | None = None
    """Set while it is still running."""

    @classmethod
    def of_exit(cls, code: int, output: str, seconds: float | None = None) -> "Result":
        return cls("failed" if code else "ok", output or f"Exit code {code}", code, seconds)


class _Metadata(Struct):
    exit_code: int
    duration_seconds: float | None = None


class _Wrapped(Struct):
    metadata: _Metadata
    output: str = ""


def result_of(text: str) -> Result:
    """No flag marks a failure, and what a command prints may look like one."""
    if text.startswith("{"):
        if wrapped := lenient(text, _Wrapped):
            metadata = wrapped.metadata
            return Result.of_exit(metadata.exit_code, wrapped.output, metadata.duration_seconds)
        return Result("ok")
    if _REJECTED.match(text):
        return Result("rejected")
    if _TOOL_ERROR.match(text):
        return Result("failed", text)
    header, *printed = _OUTPUT.split(text, maxsplit=1)
    if header.startswith("aborted by user") or "\naborted by user" in header:
        return Result("interrupted")
    output, wall_time = "".join(printed), _WALL_TIME.search(header)
    seconds = float(wall_time[1]) if wall_time else None
    if code := _EXIT_CODE.search(header):
        return Result.of_exit(int(code[1]), output, seconds)
    if process := _PROCESS.search(header):
        return Result("unfinished", output, None, seconds, process[1])
    return Result("ok", output, None, seconds)


def patched_files(patch: str) -> dict[str, str]:
    """The lines that a patch adds to each of its files."""
    _, *pieces = _PATCHED.split(patch)
    return {
        path.strip(): "\n".join(line[1:] for line in body.split("\n") if line.startswith("+"))
        for path, body in zip(pieces[::2], pieces[1::2], strict=True)
    }


def approved_prefixes(text: str) -> list[tuple[str, ...]]:
    """Those that a message of Codex's lists as saved."""
    _, _, listing = text.partition("Approved command prefix")
    return list(filter(None, (lenient(item, tuple[str, ...]) for item in _PREFIX.findall(listing))))
