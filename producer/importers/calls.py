"""A tool call in any agent's log, and the events that it gives."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from beliefwax.producer.importers.secrets import scrub
from beliefwax.producer.importers.shell import short_name
from beliefwax.schemas.places import Episode
from beliefwax.schemas.queen import Answer, Veto

Outcome = Literal["ok", "failed", "rejected", "interrupted", "denied", "cancelled", "unfinished"]

_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]{0,200}\.[A-Za-z]\w*")
_SOURCE_FILE = re.compile(
    r"[\w.-]+\.(py|go|rs|[cm]?[jt]sx?|java|kt|swift|rb|php|cs|c|cc|cpp|h|sh|sql|md|json|toml|ya?ml)"
)
_MAX_FILES = 50
_SEARCHED = 20_000


@dataclass
class Session:
    source: str
    id: str
    engineer: str | None
    repo: str | None = None
    root: str = ""
    """The top of its work tree."""
    touched: dict[str, str] = field(default_factory=dict)
    """The files that its calls have named, by base name."""

    def question(self, id: str, kind: str, time: datetime, text: str, **more: Any) -> Answer:
        """A question that is still open."""
        more = {"files": self.files_in(text), "question": text} | more
        return Answer(
            id=id,
            kind=kind,
            time=time,
            session=self.id,
            engineer=self.engineer,
            repo=self.repo,
            **more,
        )

    def interruption(self, id: str, time: datetime) -> Veto:
        # What a person stops is unfinished, whatever else of the session has merged.
        who = self.engineer
        return Veto(
            id=f"interruption:{id}",
            time=time,
            session=self.id,
            engineer=who,
            owner=who,
            repo=self.repo,
            merged=False,
        )

    def files_in(self, text: str) -> tuple[str, ...]:
        """The files that a question names, as git spells them."""
        text, named = text[-_SEARCHED:], []
        if self.root:
            text = text.replace(f"{self.root}/", "./")
        for path in _FILE_NAME.findall(scrub(text)):  # a password may look like a path
            known = self.touched.get(path.rpartition("/")[2])
            if known and (known.endswith(path) or path.endswith(known)):
                named.append(known)
            elif _SOURCE_FILE.fullmatch(path) or ("/" in path and not path.startswith("/")):
                named.append(path.removeprefix("./"))  # a question may come before any edit
        return tuple(dict.fromkeys(named))[:_MAX_FILES]


@dataclass
class Call:
    session: Session
    id: str
    tool: str
    time: datetime
    command_line: str | None = None
    files: tuple[str, ...] = ()
    summary: str | None = None
    """What the agent said that it was for."""
    details: dict[str, Any] = field(default_factory=dict)
    """Those that only one source has."""

    def touches(self, files: Iterable[str]) -> None:
        self.files = tuple(file for file in dict.fromkeys(files) if file != ".")[:_MAX_FILES]
        self.session.touched.update((file.rpartition("/")[2], file) for file in self.files)

    @property
    def command(self) -> str | None:
        return short_name(self.command_line) if self.command_line else None

    def episode(
        self,
        outcome: Outcome,
        seconds: float | None = None,
        *,
        error: str | None = None,
        exit_code: int | None = None,
        tick: int | None = None,
    ) -> Episode:
        session, command, file = self.session, self.command, next(iter(self.files), None)
        details = {
            "source": session.source,
            "session": session.id,
            "repo": session.repo,
            "engineer": session.engineer,
            "tool": self.tool,
            "outcome": outcome,
            "command": command,
            "command_line": self.command_line,
            "file": file,
            "files": self.files if len(self.files) > 1 else None,
            "seconds": round(seconds, 3) if seconds is not None and 0 <= seconds < 1e9 else None,
            "exit_code": exit_code,
            "error": error.strip() or None if error and outcome == "failed" else None,
            "summary": self.summary or self.command_line or file,
            **self.details,
        }
        target = command_place(command) if command else file and file_place(session.repo, file)
        return Episode(
            episode_id=self.id,
            owner_agent_id=session.id,
            time=self.time,
            tick=tick,
            location_id=tool_place(self.tool),
            target_id=target,
            importance=1.0,
            reliability=1.0,
            tags=(f"tool_{outcome}",),
            details={name: value for name, value in details.items() if value is not None},
        )

    def permission(self, *, one_sided: bool, question: str | None = None) -> Answer:
        """The question whether this call may run, still open."""
        subject = self.command_line or ", ".join(self.files)
        return self.session.question(
            self.id,
            "permission",
            self.time,
            "",
            question=question or f"Allow {self.tool}: {subject}".removesuffix(": "),
            tool=self.tool,
            command=self.command,
            files=self.files,
            one_sided=one_sided,
        )


def tool_place(tool: str) -> str:
    return f"tool:{tool}"


def command_place(command: str) -> str:
    return f"command:{command}"


def file_place(repo: str | None, file: str) -> str:
    return f"file:{repo}/{file}" if repo and not file.startswith(("/", "~")) else f"file:{file}"


def closing_question(text: str) -> str | None:
    """The end of what an agent said, if that is a question."""
    text = text.rstrip()
    return text if text.rstrip("*_`").endswith(("?", "\N{FULLWIDTH QUESTION MARK}")) else None
