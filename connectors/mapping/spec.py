"""A map file: one table for each stream, and one SQL expression for each field."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from msgspec import inspect, structs
from xxhash import xxh3_64_hexdigest

from beliefwax.connectors.mapping.sql import Expression, parse, parse_keys
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.normalise import bare
from beliefwax.schemas.errors import BeliefwaxError

ID_FIELDS = ("episode_id", "id")
"""A stream has one of these at most. It defaults to the record's input and position."""
DEFAULTS = {"importance": 1, "reliability": 1}

_SETTINGS = ("where", "order_by", "topic")


@dataclass(frozen=True)
class StreamMap:
    stream: str
    fields: Mapping[str, Expression | tuple[Expression, ...]]
    """By path, such as `details.stars`. A tuple makes a list."""
    where: Expression | None
    order_by: tuple[tuple[Expression, bool], ...]
    """Each key, and whether it descends."""
    topic: str | None
    table: Mapping[str, Any]
    """As it was written."""

    @property
    def default_id(self) -> str | None:
        """The id field that the map leaves to its default."""
        names = STREAMS[self.stream].__struct_encode_fields__
        return next((name for name in ID_FIELDS if name in names and name not in self.fields), None)

    @cached_property
    def expressions(self) -> list[Expression]:
        values = [v if isinstance(v, tuple) else (v,) for v in self.fields.values()]
        keys = [key for key, _ in self.order_by]
        return [*filter(None, [self.where]), *keys, *(each for value in values for each in value)]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(sorted({name for each in self.expressions for name in each.columns}))

    @cached_property
    def fingerprint(self) -> str:
        """Kept in the store. Comments, spacing and the order of the keys do not change it."""
        lines = [f"where {self.where.sql}"] if self.where else []
        lines += [f"order_by {key.sql} {descends}" for key, descends in self.order_by]
        for name, value in sorted(self.fields.items()):
            sql = [each.sql for each in value] if isinstance(value, tuple) else value.sql
            lines.append(f"{name} {sql}")
        return xxh3_64_hexdigest("\n".join(lines).encode())


Map = Mapping[str, StreamMap]
"""By stream. Empty where there is no map."""


def load_map(path: Path | None) -> Map:
    if path is None:
        return {}
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise BeliefwaxError(f"{path}: {error.strerror}; check --map") from None
    except UnicodeDecodeError:
        raise BeliefwaxError(f"{path}: not UTF-8; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BeliefwaxError(
            f'{path}: not valid TOML: {error}; a line reads like location_id = "dest"'
        ) from None
    if not tables:
        raise BeliefwaxError(f"{path}: the map is empty; begin it with a stream, as in [episodes]")
    return {stream: stream_map(stream, table, str(path)) for stream, table in tables.items()}


def stream_map(stream: str, table: Any, source: str) -> StreamMap:
    """Refuses whatever can be told to be wrong without any input."""
    from beliefwax.connectors.mapping.planning import check_grammar  # loads Polars

    if stream not in STREAMS or not isinstance(table, dict):
        raise BeliefwaxError(
            f"{source}: `{stream}` is not a stream's table; a map holds tables such as [episodes], "
            f"named {', '.join(STREAMS)}"
        )
    place = f"{source}: [{stream}]"
    where, order_by, topic = (table.get(name) for name in _SETTINGS)
    if isinstance(order_by, list) and all(isinstance(key, str) for key in order_by):
        order_by = ", ".join(order_by)
    for name, setting in zip(_SETTINGS, (where, order_by, topic), strict=True):
        if setting is not None and not (isinstance(setting, str) and setting.strip()):
            raise BeliefwaxError(f"{place} {name}: expected text in double quotes")
    event = inspect.type_info(STREAMS[stream])
    assert isinstance(event, inspect.StructType)
    defaults = DEFAULTS if stream == "episodes" else {}
    values = defaults | dict(_leaves({k: v for k, v in table.items() if k not in _SETTINGS}))
    for path in values:
        _check_field(event, path, f"{place} {path}")
        if whole := next((other for other in values if path.startswith(f"{other}.")), None):
            raise BeliefwaxError(f"{place} {path}: `{whole}` is given whole already; remove one")
    given = {path.partition(".")[0] for path in values} | set(ID_FIELDS)
    if missing := [name for name in required_fields(stream) if name not in given]:
        raise BeliefwaxError(f"{place} needs a line for {', '.join(missing)}")
    fields = {path: _value(value, f"{place} {path}") for path, value in values.items()}
    keys = parse_keys(order_by, f"{place} order_by") if order_by else []
    mapped = StreamMap(
        stream,
        fields,
        parse(where, f"{place} where") if where else None,
        tuple((_as_time(key, fields.get("time")), descends) for key, descends in keys),
        topic,
        table,
    )
    for expression in mapped.expressions:
        check_grammar(expression)
    return mapped


@cache
def required_fields(stream: str) -> list[str]:
    return [field.encode_name for field in structs.fields(STREAMS[stream]) if field.required]


def fingerprint(mapped: StreamMap | None) -> str:
    return mapped.fingerprint if mapped else ""


def other_map(what: str, was_mapped: bool, is_mapped: bool) -> BeliefwaxError:
    how = "without a map" if not was_mapped else f"under {'another' if is_mapped else 'a'} map"
    return BeliefwaxError(
        f"{what}: this store has read it {how}, and the results would be a mixture; "
        "read it the same way again, or use another --store"
    )


def _as_time(key: Expression, time: object) -> Expression:
    """A column that `time` reads with STRPTIME sorts as that time, and not as its text."""
    if key.is_column and isinstance(time, Expression) and time.columns == key.columns:
        return time if time.sql.startswith(f"STRPTIME ( {key.sql} ,") else key
    return key


def _leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _value(value: Any, place: str) -> Expression | tuple[Expression, ...]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | int | float) for item in items):
        raise BeliefwaxError(f"{place}: expected SQL in double quotes, a number, or a list of them")
    expressions = tuple(parse(str(item), place) for item in items)
    return expressions if isinstance(value, list) else expressions[0]


def _check_field(kind: inspect.Type, path: str, place: str) -> None:
    name, _, rest = path.partition(".")
    kind = bare(kind)
    if isinstance(kind, inspect.DictType):
        inner = kind.value_type
    elif isinstance(kind, inspect.StructType):
        fields = {field.encode_name: field.type for field in kind.fields}
        if name not in fields:
            close = difflib.get_close_matches(name.lower(), [*fields, *_SETTINGS], 1)
            hint = f"did you mean `{close[0]}`?" if close else f"use one of {', '.join(fields)}"
            raise BeliefwaxError(f"{place}: there is no such field; {hint}")
        inner = fields[name]
    elif isinstance(kind, inspect.AnyType):
        return
    else:
        raise BeliefwaxError(f"{place}: there is no such field; remove `.{path}`")
    if rest:
        _check_field(inner, rest, place)
