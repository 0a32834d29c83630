"""Markdown tables, and the one that lists an event's fields."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import inspect

_PLAIN_TYPES = {
    inspect.StrType: "text",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.DateTimeType: "time",
}


def table(header: str, rows: Iterable[Iterable[str]]) -> str:
    lines = [header.split(","), ["---"] * len(header.split(",")), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def quoted(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def summary(text: str | None) -> str:
    return " ".join((text or "").partition("\n\n")[0].split())


def field_table(struct: type[msgspec.Struct]) -> str:
    return table("Field,Type,Default,Meaning", _fields(inspect.type_info(struct), ""))


def _fields(struct: Any, prefix: str) -> Iterator[list[str]]:
    for field in sorted(struct.fields, key=lambda field: not field.required):
        name = prefix + field.encode_name
        kind, meaning = _unwrap(field.type)
        is_plain = field.default not in (msgspec.NODEFAULT, None, ())
        default = f"`{msgspec.json.encode(field.default).decode()}`" if is_plain else ""
        if isinstance(kind, inspect.StructType):
            yield from _fields(kind, f"{name}.")
            continue
        yield [f"`{name}`", _type_name(kind), "required" if field.required else default, meaning]
        item, _ = _unwrap(getattr(kind, "item_type", None))
        if isinstance(item, inspect.StructType):
            yield from _fields(item, f"{name}[].")


def _unwrap(kind: Any) -> tuple[Any, str]:
    meaning = ""
    while isinstance(kind, inspect.Metadata | inspect.UnionType):
        if isinstance(kind, inspect.Metadata):
            kind, meaning = kind.type, (kind.extra_json_schema or {}).get("description", meaning)
        else:
            kind = next(each for each in kind.types if not isinstance(each, inspect.NoneType))
    return kind, meaning


def _type_name(kind: Any) -> str:
    if isinstance(kind, inspect.LiteralType):
        return quoted(kind.values)
    if hasattr(kind, "item_type"):
        return "list"
    is_unit = (getattr(kind, "ge", None), getattr(kind, "le", None)) == (0, 1)
    return "0 to 1" if is_unit else _PLAIN_TYPES.get(type(kind), "object")
