"""A tool's arguments: one struct gives both the schema that a model reads, and the check."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

import msgspec

from beliefwax.analytics.query import brief, unknown
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.json_schema import Schema
from beliefwax.service.limits import MAX_VALUES

Name = Annotated[str, msgspec.Meta(min_length=1)]
Names = Annotated[list[str], msgspec.Meta(max_length=MAX_VALUES)]
Offset = Annotated[int, msgspec.Meta(ge=0, le=2**31, description="Rows to skip, for a next page.")]

_OF_NO_HELP = ("$ref", "title", "maxItems")
_DECODERS_OWN = "unread"


@cache
def schema_of(arguments: type) -> Schema:
    """With no references and no unions, which some clients and models mishandle."""
    schema = msgspec.json.schema(arguments)
    return _plain(schema, schema.pop("$defs"))


def parse(given: Mapping[str, Any], arguments: type) -> Any:
    schema = schema_of(arguments)
    try:
        return msgspec.convert(_tidied(dict(given), schema, ""), arguments, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        name = path.rstrip("`")
        known = schema["properties"].get(name, {})
        advice = f"use {', '.join(known['enum'])}" if "enum" in known else known.get("description")
        raise BeliefwaxError(
            f"{name or 'arguments'}: {brief(problem)}" + (f". {advice}" if advice else "")
        ) from None


def _plain(node: Schema, definitions: Schema) -> Schema:
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]] | node
    plain = {key: value for key, value in node.items() if key not in _OF_NO_HELP}
    for key in ("default", "required"):
        if not plain.get(key):
            plain.pop(key, None)
    if choices := plain.pop("anyOf", None):  # the others are still accepted
        first = next(choice for choice in choices if choice.get("type") != "null")
        return _plain(first, definitions) | plain
    if "enum" in plain:
        plain["type"] = "string"
    if "items" in plain:
        plain["items"] = _plain(plain["items"], definitions)
    if fields := plain.get("properties"):
        plain["properties"] = {
            name: _plain(field, definitions)
            for name, field in fields.items()
            if name != _DECODERS_OWN
        }
        plain["additionalProperties"] = False
    return plain


def _tidied(value: Any, schema: Schema, path: str) -> Any:
    """Forgive what has one meaning: a null, a number for a name, and one value for a list.

    A misspelt field is refused at any depth, since dropping it could make a hard constraint soft.
    """
    kind = schema.get("type")
    if kind == "string" and type(value) is int:
        return str(value)
    if kind == "array":
        items = value if isinstance(value, list) else [value]
        return [_tidied(item, schema["items"], f"{path}[{at}]") for at, item in enumerate(items)]
    if not (isinstance(value, dict) and (fields := schema.get("properties"))):
        return value
    given = {name: field for name, field in value.items() if field is not None}
    place = path or "arguments"
    if stray := given.keys() - fields.keys():
        raise BeliefwaxError(f"{place}: {unknown('field', min(stray), fields)}")
    if missing := [name for name in schema.get("required", ()) if name not in given]:
        needs = (f"`{name}` is missing. {fields[name].get('description', '')}" for name in missing)
        raise BeliefwaxError(f"{place}: {' '.join(needs)}".strip())
    return {
        name: _tidied(field, fields[name], f"{path}.{name}".lstrip("."))
        for name, field in given.items()
    }
