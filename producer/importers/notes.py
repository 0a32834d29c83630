"""What one log leaves for another log, or for git, to find. It outlasts the import.

Lines of code, paths of files and plans are held as hashes only.
"""

import re
import sqlite3
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from beliefwax.producer.importers.calls import Call
from beliefwax.producer.importers.privacy import Privacy, clean_text
from beliefwax.producer.importers.secrets import scrub

Value = TypeVar("Value")

DAY = 86_400.0

_COMMITTED = re.compile(r"^\[[^\]\n]{1,200} ([0-9a-f]{7,40})\] ", re.MULTILINE)
_TABLES = """
    CREATE TABLE IF NOT EXISTS notes (
        topic INTEGER, key INTEGER, value BLOB, PRIMARY KEY (topic, key)
    )
"""


class Author(NamedTuple):
    session: str
    engineer: str | None
    repo: str | None


class Edit(NamedTuple):
    author: Author
    time: float
    lines: bytes
    """The `line_hash` of each line that it added, packed."""

    def hashes(self) -> Iterable[int]:
        return array("I", self.lines)


def digest(text: str) -> int:
    """A hash that fits SQLite's signed integers."""
    return xxh3_64_intdigest(text.encode(errors="surrogatepass")) - 2**63


def line_hash(line: str) -> int:
    """Formatters change white space, so it does not count."""
    return xxh32_intdigest("".join(line.split()).encode())


class Notes:
    def __init__(self, database: sqlite3.Connection, privacy: Privacy) -> None:
        self.privacy = privacy
        self._database = database
        self._clones: set[Path] = set()
        database.execute(_TABLES)

    def put(self, topic: str, key: str, value: object) -> None:
        """The value is stored as it is given, so it must hold no secret."""
        row = digest(topic), digest(key), msgspec.msgpack.encode(value)
        self._database.execute("REPLACE INTO notes VALUES (?, ?, ?)", row)

    def get(self, topic: str, kind: type[Value]) -> list[Value]:
        rows = self._database.execute("SELECT value FROM notes WHERE topic = ?", [digest(topic)])
        return [msgspec.msgpack.decode(value, type=kind) for (value,) in rows]

    def note_clone(self, clone: Path | None) -> None:
        if clone is not None and clone not in self._clones:
            self._clones.add(clone)
            self.put("clones", str(clone), scrub(str(clone)))

    def clones(self) -> list[Path]:
        """The repositories on this machine that logs have named."""
        noted = {Path(path).expanduser() for path in self.get("clones", str)}
        return sorted(clone for clone in noted | self._clones if clone.is_dir())

    def note_edit(self, call: Call, file: str, added: str, removed: str = "") -> None:
        topic, key = f"edits {file}", f"{call.id} {digest(added)}"
        asked = "SELECT 1 FROM notes WHERE topic = ? AND key = ?"
        if self._database.execute(asked, (digest(topic), digest(key))).fetchone() is None:
            lines = {*added.split("\n")} - {*removed.split("\n")}
            packed = array("I", map(line_hash, filter(str.strip, lines))).tobytes()
            self.put(topic, key, Edit(self._author(call), call.time.timestamp(), packed))
            self._note_day(call)

    def edits(self, file: str) -> list[Edit]:
        return self.get(f"edits {file}", Edit)

    def note_commits(self, call: Call, output: str) -> None:
        """From what `git commit` printed."""
        if call.command_line and "commit" in call.command_line:
            for commit in _COMMITTED.findall(output):
                if self.committer(commit) is None:
                    self.put(f"commit {commit[:7]}", "", self._author(call))
                    self._note_day(call)

    def committer(self, commit: str) -> Author | None:
        return next(iter(self.get(f"commit {commit[:7]}", Author)), None)

    def first_day(self) -> float | None:
        """When the first day began on which a session edited or committed, in epoch seconds."""
        return min(self.get("days", float), default=None)

    def work_noted(self) -> int:
        """A number that changes whenever an edit or a commit is noted."""
        asked = "SELECT MAX(rowid) FROM notes WHERE topic = ?"
        return self._database.execute(asked, [digest("days")]).fetchone()[0] or 0

    def _note_day(self, call: Call) -> None:
        day = call.time.timestamp() // DAY * DAY
        self.put("days", str(day), day)

    def _author(self, call: Call) -> Author:
        session = call.session
        repo = session.repo and clean_text("repo", session.repo)
        return Author(clean_text("session", session.id), session.engineer, repo)
