"""What every reader of a log is given, and what it must do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

import msgspec

from beliefwax.producer.importers.notes import Notes
from beliefwax.schemas.events import Event
from beliefwax.schemas.verdicts import AnswerReader


@dataclass(frozen=True)
class Context:
    engineer: str | None
    notes: Notes
    verdicts: AnswerReader
    unknown_lines: Counter[str] = field(default_factory=Counter)
    """By their type."""


class LogReader(ABC):
    """Reads one file from its first line. It need not mind repeats: the index drops them."""

    source: ClassVar[str]

    def __init__(self, context: Context) -> None:
        self.context = context

    @staticmethod
    def folders() -> list[Path]:
        """Where the tool keeps its logs."""
        return []

    @staticmethod
    @abstractmethod
    def recognises(line: dict[str, object]) -> bool:
        """Whether this line shows that a file has the reader's format."""

    @abstractmethod
    def read(self, line: bytes) -> Iterator[Event]:
        """The events that one JSON object completes. msgspec's errors leave the reader intact."""

    @abstractmethod
    def unfinished(self) -> Iterator[Event]:
        """Events that later lines may yet complete, as they stand. Reading may go on."""


def utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


class _Typed(msgspec.Struct):
    type: str = ""


_decode_type = msgspec.json.Decoder(_Typed).decode


def type_of(line: bytes | msgspec.Raw) -> str:
    """Read first and alone, since a type that is not known may have any shape."""
    return _decode_type(line).type
