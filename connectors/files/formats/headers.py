"""A table's header: whether it will do, which columns are read, and what is worth a warning."""

from collections.abc import Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import inspect

from beliefwax.connectors.files.formats.chunks import Incomplete, InputFile
from beliefwax.connectors.files.formats.table_chunks import TableInfo
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.cells import NO_TEXT, NO_VALUE
from beliefwax.schemas.decoding.layout import Layout, paths_of
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.event_fields import events_ledger

LEDGER_COLUMNS = frozenset(["source", "partition", "offset", "seq", "dated_by_kafka"])
"""A table with these is a store's own, of kept events."""

_DOUBTFUL = sorted(NO_VALUE.difference(NO_TEXT))


class UnknownColumns(BeliefwaxError):
    def __init__(self, message: str, header: Sequence[str]) -> None:
        super().__init__(message)
        self.header = list(header)

    def __reduce__(self) -> tuple[type, tuple[str, list[str]]]:
        return type(self), (str(self), self.header)


class NoHeaderYet(UnknownColumns, Incomplete):
    """The file ends in what may be its titles."""


class Header:
    """A row of names, tried as a header."""

    def __init__(self, origin: InputFile, names: Sequence[str]) -> None:
        self._origin = origin
        self.names = [name.strip() for name in names]
        self._layout: Layout | None = None
        if origin.needs is None:
            layouts = (
                Layout(stream, [*self.names, *self._constants(stream)])
                for stream in ([origin.stream] if origin.stream else STREAMS)
            )
            self._layout = max(layouts, key=lambda each: (not each.missing, len(each.fields)))
            self.missing = self._layout.missing
            filling = {field.column for field in self._layout.fields}
            self.needed = self.read = sorted(at for at in filling if at < len(self.names))
        else:
            given = {*self.names, *origin.constants}
            self.missing = sorted(origin.needs - given)
            self.needed = [at for at, name in enumerate(self.names) if name in origin.needs]
            self.read = list(range(len(self.names)))
        self.stream = self._layout.stream if self._layout else None
        self.is_complete = not self.missing and bool(self.read)
        self.fit = (self.is_complete, len(self.needed), sum(map(bool, self.names)))
        self._texts: set[str] = set()

    def lack(self) -> str:
        missing = ", ".join(self.missing) or "its fields"
        if self.stream is None:
            return f"the map reads {missing}, but no column has that name"
        return f"{self.stream} need a column for {missing}; add or rename it, or give STREAM=PATH"

    def adopt(self, decimal_mark: str | None = ".", *, exact: bool = False) -> TableInfo:
        """Refuse two columns for one field, and say which columns are not read."""
        origin, needed = self._origin, [self.names[at] for at in self.needed]
        if self._layout is None:
            if twice := next((name for name in needed if needed.count(name) > 1), None):
                raise origin.error(f"two columns are named `{twice}`; remove or rename one")
        elif clash := self._layout.clash():
            raise origin.error(
                "the columns `{}` and `{}` fill the same field; remove or rename one".format(*clash)
            )
        else:
            ledger = events_ledger(STREAMS[self._layout.stream]).columns if exact else ()
            expected = {"", *needed, *(column.name for column in ledger)}
            if unused := ", ".join(name for name in self.names if name not in expected):
                origin.say(f"{origin}: not fields of {self.stream}, so not read: {unused[:300]}")
            texts = (f for f in self._layout.fields if isinstance(f.kind, inspect.StrType))
            self._texts = set() if exact else {self._layout.names[f.column] for f in texts}
        return TableInfo(
            self.stream, self.names, len(self._constants(self.stream)), decimal_mark, exact
        )

    def completed(self, columns: pa.RecordBatch) -> pa.RecordBatch:
        """With the constants added. Warns, once a column, of text that may not be meant as text."""
        for name, column in zip(columns.schema.names, columns.columns, strict=True):
            if name in self._texts and column.type == pa.string():
                self._mention_doubt(name, column)
        for name, value in self._constants(self.stream).items():
            constant = pa.repeat(pa.scalar(value, pa.string()), len(columns))
            columns = columns.append_column(name, constant)
        return columns

    def _constants(self, stream: str | None) -> dict[str, str | None]:
        """Those that no column of the table stands in for."""

        def fills(name: str) -> set[object]:
            return {name, *(path for path, _ in (paths_of(stream, name) if stream else ()))}

        return {
            name: value
            for name, value in self._origin.constants.items()
            if all(fills(name).isdisjoint(fills(own)) for own in self.names)
        }

    def _mention_doubt(self, name: str, column: pa.Array) -> None:
        found = column.filter(pc.is_in(column, pa.array(_DOUBTFUL)))
        if len(found):
            self._texts.remove(name)
            self._origin.say(
                f"{self._origin}: `{found[0]}` in the column {name} is read as text; "
                "leave the cell empty to mean no value"
            )


def mention_near_misses(origin: InputFile, record: bytes) -> None:
    """JSON's names must be exact, and an optional field spelt otherwise would vanish unseen."""
    if origin.stream is None or origin.needs is not None:
        return
    try:
        names = list(msgspec.json.decode(record, type=dict[str, msgspec.Raw]))
    except (ValueError, RecursionError):
        return
    for field in Layout(origin.stream, names).fields:
        if names[field.column] != field.path[0]:
            meant = " in ".join(f"`{name}`" for name in reversed(field.path))
            origin.say(f"{origin}: `{names[field.column]}` is not read; did you mean {meant}?")
