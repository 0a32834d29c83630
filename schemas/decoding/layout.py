"""Which of a table's columns fill which of an event's fields, and a row as a JSON record."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.cells import Ambiguous, Read, decimal_mark, reader_of
from beliefwax.schemas.decoding.normalise import bare, plain, to_json

_SEPARATOR = re.compile(r"[\W_]+")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_LONGEST_NAME = 120
_MOST_COLUMNS = 2000
_AMBIGUOUS = "a number such as 1,234 or 1.234 is ambiguous here; drop any thousands mark"

Path = tuple[str, ...]


class Field(NamedTuple):
    column: int
    path: Path
    kind: inspect.Type
    read: Read
    is_exact: bool
    """Its text was written by a program that means it: `NULL` and an empty text are values."""


class Layout:
    """Column names, matched to fields in any case, spacing and punctuation.

    `mark` is the decimal mark of numbers in text, where it is known.
    """

    def __init__(
        self, stream: str, names: Sequence[str], mark: str | None = ".", exact: Collection[int] = ()
    ) -> None:
        self.stream = stream
        self.names = [name.strip() for name in names]
        self.mark = mark
        self.fields = [
            Field(column, path, kind, reader_of(kind, path), column in exact)
            for column, name in enumerate(self.names[:_MOST_COLUMNS])
            for path, kind in paths_of(stream, name)
        ]
        self._required = [
            field.encode_name for field in event_info(stream).fields if field.required
        ]

    @property
    def missing(self) -> list[str]:
        """The required fields that no column fills."""
        given = {field.path[0] for field in self.fields}
        return [name for name in self._required if name not in given]

    def clash(self) -> tuple[str, str] | None:
        """Two columns that fill one field."""
        owners: dict[Path, int] = {}
        for field in sorted(self.fields, key=lambda field: len(field.path)):
            owners.setdefault(field.path, field.column)
            for length in range(1, len(field.path) + 1):
                if (other := owners.get(field.path[:length], field.column)) != field.column:
                    return self.names[other], self.names[field.column]
        return None

    def record(self, cells: Sequence[Any]) -> tuple[bytes, str | None]:
        """The row as JSON, and why it is refused if a cell can be read in two ways."""
        record: dict[str, Any] = {}
        reason = None
        for field in self.fields:
            if (cell := cells[field.column]) is None:
                continue
            try:
                value = self.value(field, cell)
            except Ambiguous:
                mark = self._mark_shown_by(cells)
                value = field.read(plain(cell), mark) if mark else cell
                reason = reason or (None if mark else f"{'.'.join(field.path)}: {_AMBIGUOUS}")
            if value is not None:
                holder = record
                for parent in field.path[:-1]:
                    holder = holder.setdefault(parent, {})
                holder[field.path[-1]] = value
        return to_json(record), reason

    def value(self, field: Field, cell: Any) -> Any:
        """What the cell puts in the record; None for nothing. Raises `Ambiguous`."""
        if type(cell) is not str and type(cell := plain(cell)) is not str:
            return cell
        if field.is_exact:
            return cell if isinstance(field.kind, inspect.StrType) else _stored(field, cell)
        if not cell:
            is_list = isinstance(field.kind, inspect.CollectionType)
            return [] if is_list and field.path[0] in self._required else None
        return field.read(cell, None if "," in cell else self.mark)

    def _mark_shown_by(self, row: Sequence[Any]) -> str | None:
        """The row's other numbers may show which mark is the decimal one."""
        numbers = (row[f.column] for f in self.fields if isinstance(f.kind, inspect.FloatType))
        marks = {decimal_mark(number) for number in numbers if type(number) is str} - {None}
        return marks.pop() if len(marks) == 1 else None


def _stored(field: Field, text: str) -> Any:
    """The store keeps a whole free-form field as JSON; any other exact text is a plain value."""
    if len(field.path) > 1 or isinstance(field.kind, inspect.LiteralType):
        return text
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


@cache
def event_info(stream: str) -> inspect.StructType:
    kind = inspect.type_info(STREAMS[stream])
    assert isinstance(kind, inspect.StructType)
    return kind


@lru_cache(maxsize=4096)
def paths_of(stream: str, name: str) -> list[tuple[Path, inspect.Type]]:
    """The fields that a column of this name fills, and their kinds."""
    return (
        _paths(event_info(stream), name.strip()) if 0 < len(name.strip()) <= _LONGEST_NAME else []
    )


def _paths(kind: inspect.Type, name: str) -> list[tuple[Path, inspect.Type]]:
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
