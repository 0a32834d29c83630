"""New ledger rows as server-sent events.

A client's place is a cursor into the ledgers, and each event's id spells it. So nothing is queued
for a slow client, and one can resume with any server of the store.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl
from xxhash import xxh32_hexdigest

from beliefwax.analytics.encoding import json_lines
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.listing import File
from beliefwax.analytics.query import Query, unknown
from beliefwax.connectors.store.folder import Mark
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.ledgers import SEQUENCE, Json

_ROWS_READ, _ROWS_SENT = 50_000, 1000  # at a time
_ROW = "_row"
_FILE = r"([\w-]+):([0-9]{1,15})"
_ID = re.compile(rf"[0-9a-f]{{8}}(,\w+=({_FILE}(\+{_FILE})*)?)*")


@dataclass
class Cursor:
    edition: str
    """Changes when the store's files are rewritten, and the marks lose their meaning."""
    marks: dict[str, Mark]

    @classmethod
    def at_end(cls, view: Ledgers, ledgers: Sequence[str]) -> "Cursor":
        return cls(_edition(view), {ledger: view.mark(ledger) for ledger in ledgers})

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        if not _ID.fullmatch(text):
            raise BeliefwaxError("Last-Event-ID: expected the id of an event from this route")
        edition, *entries = text.split(",")
        marks = {
            ledger: {name[:2]: (f"{name}.parquet", int(n)) for name, n in re.findall(_FILE, files)}
            for ledger, _, files in (entry.partition("=") for entry in entries)
        }
        return cls(edition, marks)

    def move(self, ledger: str, file: str, rows: int) -> None:
        """That entry goes last, so the ids of a file's rows differ only in their last number."""
        others = {w: end for w, end in self.marks.pop(ledger).items() if w != file[:2]}
        self.marks[ledger] = others | {file[:2]: (file, rows)}

    def __str__(self) -> str:
        def spelt(mark: Mark) -> str:
            return "+".join(f"{name.removesuffix('.parquet')}:{n}" for name, n in mark.values())

        return ",".join([self.edition, *(f"{name}={spelt(m)}" for name, m in self.marks.items())])


class Feed:
    """One client's events."""

    def __init__(
        self,
        view: Ledgers,
        ledgers: Sequence[str],
        where: Mapping[str, tuple[str, ...]],
        last_id: str | None,
    ) -> None:
        """With no `ledgers`, it follows the models' that have every column in `where`."""
        self._ledgers, self._query = _followed(view, ledgers, set(where)), Query(where)
        self.cursor = Cursor.at_end(view, self._ledgers)
        self._is_lost = False
        if last_id:
            given, ends = Cursor.parse(last_id), self.cursor.marks
            marks = {ledger: given.marks.get(ledger, end) for ledger, end in ends.items()}
            self._is_lost = any(_is_past(marks[ledger], end) for ledger, end in ends.items())
            self.cursor = Cursor(given.edition, marks)
        self.is_behind = False

    def read(self, view: Ledgers) -> bytes:
        """The next events, if any. While `is_behind`, there may be more at once."""
        if why := self._why_lost(view):
            self.cursor, self._is_lost = Cursor.at_end(view, self._ledgers), False
            return f'event: reset\nid: {self.cursor}\ndata: {{"reason":"{why}"}}\n\n'.encode()
        cursor = Cursor(self.cursor.edition, dict(self.cursor.marks))  # unmoved if a read fails
        events, self.is_behind = [], False
        for ledger in self._ledgers:
            unread = view.unread(ledger, cursor.marks[ledger])
            # By run first: after a restart, another writer may have the same agent.
            for file, start in sorted(unread, key=lambda each: each[0].name[3:]):
                tail = view.tail(ledger, file, start)
                if view.rows_in(ledger, file) > start:
                    events.append(self._events(view, ledger, file, tail, start, cursor))
                    self.is_behind = True
                    break
        self.cursor = cursor
        return b"".join(events)

    def _events(
        self, view: Ledgers, ledger: str, file: File, tail: pl.LazyFrame, start: int, cursor: Cursor
    ) -> bytes:
        numbered = tail.head(_ROWS_READ).with_row_index(_ROW, start + 1)
        rows = self._query.matching(numbered).head(_ROWS_SENT).collect(engine="in-memory")
        end = min(view.rows_in(ledger, file), start + _ROWS_READ)
        cursor.move(ledger, file.name, rows[_ROW][-1] if rows.height == _ROWS_SENT else end)
        head = f"event: {ledger}\nid: {str(cursor).rpartition(':')[0]}".encode()
        free_form = [column.name for column in view.declared[ledger].columns if column.type is Json]
        lines = json_lines(rows.drop(_ROW), free_form)
        return b"".join(
            b"%s:%d\ndata: %s\n\n" % (head, number, line)
            for number, line in zip(rows[_ROW], lines, strict=True)
        )

    def _why_lost(self, view: Ledgers) -> str | None:
        if self._is_lost or self.cursor.edition != _edition(view):
            return "the store was rewritten or replaced"
        ends = view.manifest.pruned.ends
        if any(_is_past(ends.get(name, {}), mark) for name, mark in self.cursor.marks.items()):
            return "rows were pruned before they were sent"
        return None


def _followed(view: Ledgers, asked: Sequence[str], filters: set[str]) -> list[str]:
    for name in asked:
        if name not in view.declared:
            raise unknown("ledger", name, view.declared)
    of_models = [
        name
        for name, ledger in view.declared.items()
        if SEQUENCE in ledger.columns and not name.startswith("events_")
    ]
    names = list(dict.fromkeys(asked or of_models))
    able = [n for n in names if filters <= {column.name for column in view.declared[n].columns}]
    if not able or (asked and able != names):
        unable = ", ".join(name for name in names if name not in able)
        raise BeliefwaxError(f"{unable}: cannot be filtered by {' and '.join(sorted(filters))}")
    return able


def _edition(view: Ledgers) -> str:
    return xxh32_hexdigest(repr(view.manifest.edition).encode())


def _is_past(mark: Mark, other: Mark) -> bool:
    return any(end > other.get(writer, ("", 0)) for writer, end in mark.items())
