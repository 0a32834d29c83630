"""How a ledger is declared, and the two ledgers that belong to no model."""

from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, NewType, Union, get_args, get_origin, get_type_hints

from msgspec import Struct

from beliefwax.schemas.events import Instant

Json = NewType("Json", str)
"""Text that holds a value which has no column type."""


class Column(NamedTuple):
    name: str
    type: Any
    """`str`, `int`, `float`, `bool`, `bytes`, `Instant`, `Json` or `tuple[str, ...]`."""
    description: str


class Row(Struct, gc=False):
    """The base of a ledger's row. Each field is `Annotated[type, "description"]`."""


@dataclass(frozen=True)
class Ledger:
    """An append-only table of the store."""

    name: str
    description: str
    columns: tuple[Column, ...]


def columns_of(row: type[Row]) -> tuple[Column, ...]:
    hints = get_type_hints(row, include_extras=True)
    columns = []
    for name in row.__struct_fields__:
        kind, description = get_args(hints[name])
        if get_origin(kind) in (Union, UnionType):
            (kind,) = (member for member in get_args(kind) if member is not NoneType)
        columns.append(Column(name, kind, description))
    return tuple(columns)


POSITION = (
    Column("source", str, "The topic or file that the record came from."),
    Column("partition", int, "Its Kafka partition; null for a file."),
    Column("offset", int, "Its Kafka offset, or its line in the file."),
)
SEQUENCE = Column("seq", int, "Unique, and larger on each later row about the same thing.")


def model_ledger(name: str, description: str, columns: tuple[Column, ...]) -> Ledger:
    """A model's ledger: its own columns, then those that the operator adds to each row."""
    return Ledger(name, description, (*columns, *POSITION, SEQUENCE))


MAX_KEPT_BYTES = 64 * 1024

DEAD_LETTERS = Ledger(
    "dead_letters",
    "One row per refused record.",
    (
        Column("stream", str, "The stream that it was read as."),
        Column("reason", str, "Why it was refused."),
        Column("record", bytes, "The original bytes; of an oversized record, the first 64 KiB."),
        *POSITION,
        Column("row", int, "Its row in an Arrow message, from 0; null if it came by itself."),
        Column("decoded", bool, "Whether it is a valid event, which its model then refused."),
    ),
)


class ProgressRow(Row):
    run: Annotated[int, "Counts the starts of the flow on this store."]
    time: Annotated[Instant, "When the checkpoint was taken, by the wall clock."]
    stream: Annotated[str, "The stream."]
    outcome: Annotated[
        str, "`read`, `applied`, `ignored`, `duplicates`, `dead_letters` or `warning`."
    ]
    records: Annotated[int, "How many records, since the last checkpoint."]
    reason: Annotated[str | None, "Why they were ignored or refused, or what the warning says."] = (
        None
    )
    source: Annotated[str | None, "On `read` rows: the topic or file."] = None
    partition: Annotated[int | None, "On `read` rows: the Kafka partition."] = None
    offset: Annotated[int | None, "On `read` rows: the next offset, or the last line read."] = None
    lag: Annotated[int | None, "On `read` rows: offsets, or bytes of the file, still to read."] = (
        None
    )


PROGRESS = Ledger(
    "progress",
    "What each checkpoint read, and how those records ended.",
    columns_of(ProgressRow),
)
