"""From a table's header to an event's fields, and from its rows to JSON."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from beliefwax.connectors.files.formats.cells import (
    NO_VALUE,
    Ambiguous,
    Read,
    decimal_mark,
    reader_of,
)
from beliefwax.connectors.files.formats.chunks import InputFile
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.normalise import bare, plain, to_json
from beliefwax.schemas.decoding.records import Decoder

_SEPARATOR = re.compile(r"[\W_]+")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_LONGEST_NAME = 120
_MOST_COLUMNS = 2000


class _Field(NamedTuple):
    column: int
    parents: tuple[str, ...]
    name: str
    kind: inspect.Type
    read: Read


class Columns:
    """A row of names, read as a header. Names match in any case, spacing and punctuation."""

    def __init__(self, origin: InputFile, names: Sequence[str], delimiter: str = ",") -> None:
        self._origin = origin
        self.names = [name.strip() for name in names]
        self._mark = None if delimiter == ";" else "."
        matches = {
            stream: list(_fields(stream, self.names))
            for stream in ([origin.stream] if origin.stream else STREAMS)
        }
        self.stream = max(matches, key=lambda stream: _fit(stream, matches[stream]))
        self._fields = matches[self.stream]
        self.fit = _fit(self.stream, self._fields)
        self.is_complete = self.fit[0]
        self._required_lists = [
            field.encode_name
            for field in _event(self.stream).fields
            if field.required and isinstance(bare(field.type), inspect.CollectionType)
        ]

    def lack(self) -> str:
        missing = ", ".join(_missing(self.stream, self._fields)) or "its fields"
        return f"{self.stream} need a column for {missing}; add or rename it, or give STREAM=PATH"

    def adopt(self) -> None:
        """Refuse two columns for one field, and say which columns are not read."""
        owners: dict[tuple[str, ...], int] = {}
        for column, parents, name, *_ in self._fields:
            if (other := owners.setdefault((*parents, name), column)) != column:
                raise self._clash(other, column)
        for path, column in owners.items():
            for length in range(1, len(path)):
                if path[:length] in owners:
                    raise self._clash(owners[path[:length]], column)
        used = set(owners.values())
        if unused := [name for at, name in enumerate(self.names) if name and at not in used]:
            listed = ", ".join(unused)[:300]
            self._origin.say(f"{self._origin}: not fields of {self.stream}, so not read: {listed}")

    def is_header(self, cells: list[str]) -> bool:
        """As when files are joined end to end."""
        return cells[1:] == self.names[1:] and cells[0].lstrip("\ufeff") == self.names[0]

    def accepts(self, record: bytes) -> bool:
        return not Decoder(STREAMS[self.stream]).many([record])[1]

    def record(self, cells: Sequence[Any]) -> tuple[bytes, str | None]:
        """The row as JSON, and why it is refused if a cell can be read in two ways."""
        record: dict[str, Any] = {}
        reason, width = None, len(cells)
        for column, parents, name, _, read in self._fields:
            cell = cells[column] if column < width else None
            if cell is None:
                continue
            if type(cell) is not str:
                value = plain(cell)
            elif not cell:
                value = [] if not parents and name in self._required_lists else None
            else:
                try:
                    value = read(cell, None if "," in cell else self._mark)
                except Ambiguous:
                    value, why = self._by_neighbours(cell, read, cells)
                    reason = reason or (why and f"{'.'.join((*parents, name))}: {why}")
                if value is cell and cell in NO_VALUE:
                    self._origin.say(
                        f"{self._origin}: `{cell}` in the column {self.names[column]} is read as "
                        "text; leave the cell empty to mean no value"
                    )
            if value is not None:
                holder = record
                for parent in parents:
                    holder = holder.setdefault(parent, {})
                holder[name] = value
        return to_json(record), reason

    def _by_neighbours(self, cell: str, read: Read, row: Sequence[Any]) -> tuple[Any, str | None]:
        """The row's other numbers may show which mark is the decimal one."""
        numbers = (
            row[field.column]
            for field in self._fields
            if field.column < len(row) and isinstance(field.kind, inspect.FloatType)
        )
        marks = {decimal_mark(number) for number in numbers if type(number) is str} - {None}
        if len(marks) == 1:
            return read(cell, marks.pop()), None
        return cell, "a number such as 1,234 or 1.234 is ambiguous here; drop any thousands mark"

    def _clash(self, first: int, second: int) -> Exception:
        return self._origin.error(
            f"the columns `{self.names[first]}` and `{self.names[second]}` fill the same field; "
            "remove or rename one"
        )


def mention_near_misses(origin: InputFile, record: bytes) -> None:
    """JSON's names must be exact, and an optional field spelt otherwise would vanish unseen."""
    try:
        names = list(msgspec.json.decode(record, type=dict[str, msgspec.Raw]))
    except (ValueError, RecursionError):
        return
    for field in _fields(origin.stream, names) if origin.stream else ():
        if names[field.column] != (*field.parents, field.name)[0]:
            meant = " in ".join(f"`{name}`" for name in reversed((*field.parents, field.name)))
            origin.say(f"{origin}: `{names[field.column]}` is not read; did you mean {meant}?")


@cache
def _event(stream: str) -> inspect.StructType:
    kind = inspect.type_info(STREAMS[stream])
    assert isinstance(kind, inspect.StructType)
    return kind


def _missing(stream: str, fields: list[_Field]) -> list[str]:
    given = {(*field.parents, field.name)[0] for field in fields}
    required = (field.encode_name for field in _event(stream).fields if field.required)
    return [name for name in required if name not in given]


def _fit(stream: str, fields: list[_Field]) -> tuple[bool, int]:
    return bool(fields) and not _missing(stream, fields), len(fields)


def _fields(stream: str, names: Sequence[str]) -> Iterator[_Field]:
    for column, name in enumerate(names[:_MOST_COLUMNS]):
        for path, kind in _paths(_event(stream), name) if 0 < len(name) <= _LONGEST_NAME else ():
            yield _Field(column, path[:-1], path[-1], kind, reader_of(kind, path))


def _paths(kind: inspect.Type, name: str) -> list[tuple[tuple[str, ...], inspect.Type]]:
    """Where under a value of this kind the column goes, and the kind found there."""
    kind = bare(kind)
    if not name:
        return [((), kind)]
    if isinstance(kind, inspect.StructType):
        fields = {_folded(field.encode_name): field for field in kind.fields}
        for head, separator, rest in _partitions(name):
            if field := fields.get(_folded(head)):
                if separator == "." and isinstance(inner := bare(field.type), inspect.AnyType):
                    return [((field.encode_name, *rest.split(".")), inner)]
                if found := _paths(field.type, rest):
                    return [((field.encode_name, *path), inner) for path, inner in found]
    elif isinstance(kind, inspect.DictType):
        inner = bare(kind.value_type)
        if isinstance(inner, inspect.AnyType):
            # The rules name these keys, and a file's records must not depend on the rules.
            snake = _SEPARATOR.sub("_", _WORD_START.sub("_", name)).strip("_").lower()
            return [((key,), inner) for key in dict.fromkeys((name, snake))]
        is_nested = isinstance(inner, inspect.StructType | inspect.DictType)
        key, _, rest = name.partition(".") if is_nested else (name, "", "")
        return [((key, *path), found) for path, found in _paths(inner, rest)]
    return []


def _partitions(name: str) -> Iterator[tuple[str, str, str]]:
    yield name, "", ""
    for cut in (*_SEPARATOR.finditer(name), *_WORD_START.finditer(name)):
        yield name[: cut.start()], cut[0], name[cut.end() :]


def _folded(name: str) -> str:
    return _SEPARATOR.sub("", name).lower()
