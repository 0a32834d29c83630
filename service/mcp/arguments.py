"""A tool's arguments: one struct gives both the schema that a model reads, and the check."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

import msgspec

from beliefwax.analytics.query import brief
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
    tidied = _tidied(dict(given), schema_of(arguments), "")
    try:
        return msgspec.convert(tidied, arguments, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        problem = problem.replace("<=", "at most").replace(">=", "at least")
        raise BeliefwaxError(f"{path.rstrip('`') or 'arguments'}: {brief(problem)}") from None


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
    """Forgive the slips that models make, where they have one meaning."""
    kind = schema.get("type")
    if kind in ("array", "object") and isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(value)
    if "enum" in schema:
        return _choice(value, schema["enum"], path)
    if kind == "string" and type(value) is int:
        return str(value)
    if kind == "array":
        items = value if isinstance(value, list) else [value]
        return [_tidied(item, schema["items"], f"{path}[{at}]") for at, item in enumerate(items)]
    return _fields(value, schema, path) if "properties" in schema else value


def _choice(value: Any, choices: list[str], path: str) -> str:
    for choice in choices:
        if choice.lower().replace("_", "-") == str(value).lower().replace("_", "-"):
            return choice
    raise BeliefwaxError(f"{path}: `{brief(str(value))}` is not one of {', '.join(choices)}")


def _fields(value: Any, schema: Schema, path: str) -> dict[str, Any]:
    """A misspelt field is refused at any depth: dropping it could make a hard constraint soft."""
    fields, place = schema["properties"], path or "arguments"
    if not isinstance(value, dict):
        raise BeliefwaxError(f"{place}: expected an object with the fields {', '.join(fields)}")
    given = {name: field for name, field in value.items() if field is not None}
    if stray := given.keys() - fields.keys():
        raise BeliefwaxError(
            f"{place}: no field is called `{brief(min(stray))}`; the fields are {', '.join(fields)}"
        )
    for name in schema.get("required", ()):
        if name not in given:
            gist = fields[name].get("description", "").partition("\n")[0]
            raise BeliefwaxError(f"{place}: `{name}` is missing. {gist}".strip())
    return {
        name: _tidied(field, fields[name], f"{path}.{name}".lstrip("."))
        for name, field in given.items()
    }
