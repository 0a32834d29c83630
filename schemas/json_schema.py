"""JSON Schemas for other languages, made from the types that the flow itself decodes into.

They describe the plain spelling; the decoder also forgives letter case, integer ids and nulls.
After changing an event or a rule, run `python -m beliefwax.schemas.json_schema`.
"""

import json
from pathlib import Path
from typing import Any

import msgspec

from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.events import Event
from beliefwax.schemas.memory import Delta
from beliefwax.schemas.rules import Rules

Schema = dict[str, Any]

NAMES = (*STREAMS, "rules", "updater")
FOLDER = Path(__file__).resolve().parent / "json"

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_NOT_NULL = {"not": {"type": "null"}}


def schema_text(name: str) -> str:
    if name in STREAMS:
        schema = _event(STREAMS[name])
    else:
        schema = {"rules": _rules, "updater": _updater}[name]()
    return json.dumps(schema, indent=2) + "\n"


def _rooted(kind: type) -> Schema:
    """With the type itself at the top, where msgspec puts a reference."""
    definitions = msgspec.json.schema(kind)["$defs"]
    for definition in definitions.values():
        if definition["properties"].pop("unread", None):  # the decoder fills it with other names
            del definition["additionalProperties"]
    root: Schema = definitions.pop(kind.__name__)
    return root | ({"$defs": definitions} if definitions else {})


def _event(event: type[Event]) -> Schema:
    """Adds the presence of fields, which `Event.check` and `Event.instant` see to."""
    conditions: list[Schema] = [
        {"if": {"properties": {"type": {"const": kind}}}, "then": _given(*fields)}
        for kind, fields in getattr(event, "needs", {}).items()
        if fields
    ]
    if event.needs_time:
        conditions.append({"anyOf": [_given("time"), _given("ms")]})
    return _DIALECT | _rooted(event) | ({"allOf": conditions} if conditions else {})


def _given(*fields: str) -> Schema:
    names = [field.rstrip("_") for field in fields]
    return {"required": names, "properties": dict.fromkeys(names, _NOT_NULL)}


def _rules() -> Schema:
    """A user's file is laid over the defaults, so it may leave out any rule."""
    schema = _rooted(Rules)
    for table in (schema, *schema["$defs"].values()):
        if table["title"] != "Band":  # an entry of a list is given whole
            del table["required"]
    return _DIALECT | schema


def _updater() -> Schema:
    """What a language model writes of a delta record; the caller adds `id`, `agent` and a time.

    Structured output wants closed objects in which every field is required, no free-form maps,
    and few keywords. So maps take their list form. Google's client takes an `enum` only of text.
    """
    schema = _rooted(Delta)
    definitions = schema.pop("$defs")
    schema["properties"] = {
        name: schema["properties"][name] for name in ("deltas", "sessionAction")
    }
    scalars = [{"type": kind} for kind in ("string", "number", "boolean")]
    definitions["Attribute"]["properties"]["value"]["anyOf"] = [
        *scalars,
        {"type": "array", "items": {"type": "string"}},
    ]
    return _strict(schema, definitions)


def _strict(node: Schema, definitions: Schema) -> Schema:
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]] | node
    keywords = ("description", "type", "enum", "minimum", "maximum")
    strict = {key: node[key] for key in keywords if key in node}
    if "enum" in node:
        strict.setdefault("type", "string")
    if "items" in node:
        strict["items"] = _strict(node["items"], definitions)
    if "properties" in node:
        fields = {name: _strict(field, definitions) for name, field in node["properties"].items()}
        strict |= {"properties": fields, "required": list(fields), "additionalProperties": False}
    if "anyOf" in node:
        choices = [_strict(c, definitions) for c in node["anyOf"] if c.get("type") != "object"]
        strict |= choices[0] if len(choices) == 1 else {"anyOf": choices}
    return strict


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for each in NAMES:
        (FOLDER / f"{each}.json").write_text(schema_text(each), "utf-8")
