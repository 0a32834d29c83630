"""The column that each field of an event gets, in a batch and in its ledger."""

from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from beliefwax.schemas.events import Event, Instant
from beliefwax.schemas.ledgers import POSITION, SEQUENCE, Column, Json, Ledger

DATED_BY_KAFKA = Column("dated_by_kafka", bool, "Whether `time` is the Kafka timestamp.")
ROW = Column("row", int, "Its row in an Arrow message, from 0; null if it came by itself.")
VERDICT = (
    Column("ended", str, "`applied`, `ignored`, `duplicate` or `refused`."),
    Column("why_ignored", str, "The reason, if it was ignored. A dead letter has its own."),
    SEQUENCE,
)
"""The columns that an event gets at its shard."""

_SCALARS: dict[type, Any] = {
    inspect.StrType: str,
    inspect.IntType: int,
    inspect.FloatType: float,
    inspect.BoolType: bool,
    inspect.DateTimeType: Instant,
}


class Field(NamedTuple):
    """A plain struct has `members`, and a column for each. Any other field has one `column`."""

    name: str
    """In Python."""
    type: Any
    default: Any
    column: Column
    members: tuple["Field", ...] = ()

    @property
    def millis(self) -> str:
        """A time is given as ISO 8601 or in milliseconds; this names the latter field."""
        return self.name.removesuffix("time") + "ms"


@cache
def fields_of(struct: Any, prefix: str = "") -> tuple[Field, ...]:
    """The two spellings of a time are one field here."""
    fields = []
    for info in msgspec.structs.fields(struct):
        name = prefix + info.encode_name
        kind, meaning = _unwrapped(inspect.type_info(info.type))
        default = info.default_factory() if callable(info.default_factory) else info.default
        column = Column(name, _column_type(kind), meaning)
        is_plain = isinstance(default, msgspec.Struct)
        members = fields_of(info.type, f"{name}.") if is_plain else ()
        fields.append(Field(info.name, info.type, default, column, members))
    second_spellings = {field.millis for field in fields if field.column.type is Instant}
    return tuple(field for field in fields if field.name not in second_spellings)


def event_columns(event: type[Event]) -> tuple[Column, ...]:
    return tuple(each.column for field in fields_of(event) for each in field.members or [field])


@cache
def events_ledger(event: type[Event]) -> Ledger:
    return Ledger(
        f"events_{event.stream}",
        f"One row per decoded record of `{event.stream}`, whatever came of it.",
        (*event_columns(event), DATED_BY_KAFKA, *POSITION, ROW, *VERDICT),
    )


def _unwrapped(kind: inspect.Type) -> tuple[inspect.Type, str]:
    """Without its description and its null. A union of a number and a yes or no is a number."""
    match kind:
        case inspect.Metadata(type=inner, extra_json_schema=schema):
            found, meaning = _unwrapped(inner)
            return found, (schema or {}).get("description", meaning)
        case inspect.UnionType(types=(first, *others)):
            if all(isinstance(other, inspect.NoneType | inspect.BoolType) for other in others):
                return _unwrapped(first)
    return kind, ""


def _column_type(kind: inspect.Type) -> Any:
    match kind:
        case inspect.LiteralType(values=values):
            return type(values[0])
        case inspect.VarTupleType(item_type=item) if _column_type(_unwrapped(item)[0]) is str:
            return tuple[str, ...]
    return _SCALARS.get(type(kind), Json)
