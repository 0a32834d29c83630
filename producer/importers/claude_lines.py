"""The parts of a Claude Code transcript that are read. The decoder skips the rest."""

from datetime import datetime

import msgspec
from msgspec import Raw, Struct

from beliefwax.producer.importers.lines import lenient


class Option(Struct):
    label: str = ""


class Question(Struct):
    question: str = ""
    options: list[Option] = []


class Change(Struct):
    old_string: str = ""
    new_string: str = ""


class Input(Change):
    command: str | None = None
    description: str | None = None
    file_path: str | None = None
    notebook_path: str | None = None
    path: str | None = None
    pattern: str | None = None
    query: str | None = None
    url: str | None = None
    skill: str | None = None
    content: str = ""
    edits: list[Change] = []
    plan: str = ""
    questions: list[Question] = []


class Block(Struct):
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Raw = Raw(b"{}")
    tool_use_id: str = ""
    content: Raw = Raw(b"null")
    is_error: bool | None = None

    def arguments(self) -> Input:
        return lenient(self.input, Input) or Input()  # an MCP tool's have any type

    def output(self) -> str:
        return text_of(lenient(self.content, Content) or "")


Content = str | list[Block]


class Message(Struct):
    content: Content = ""


class Attachment(Struct):
    type: str = ""
    prompt: Content = ""


class Answers(Struct):
    answers: dict[str, str | list[str]] = {}


class Line(Struct, rename="camel"):
    type: str
    session_id: str
    timestamp: datetime
    uuid: str = ""
    cwd: str = ""
    message: Message = msgspec.field(default_factory=Message)
    attachment: Attachment | None = None
    tool_use_result: Raw = Raw(b"null")
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_sidechain: bool | None = None

    def answers(self) -> dict[str, str]:
        """By the text of their questions."""
        given = (lenient(self.tool_use_result, Answers) or Answers()).answers
        return {q: a if isinstance(a, str) else ", ".join(a) for q, a in given.items()}


def text_of(content: Content) -> str:
    return content if isinstance(content, str) else "\n".join(b.text for b in content if b.text)
