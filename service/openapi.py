"""The OpenAPI document: FastAPI's for its routes, and one path for each result in the catalogue."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
import polars as pl
from fastapi import APIRouter, FastAPI, Request
from fastapi.openapi.utils import get_openapi
from fastapi.responses import JSONResponse
from msgspec.structs import replace

from beliefwax.analytics.catalog import RESULTS, json_columns
from beliefwax.analytics.encoding import bytes_as_text
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results.explain import EXPLAIN
from beliefwax.connectors.store.folder import Pruned
from beliefwax.embedded.ledgers import HeldRows, MemoryLedgers
from beliefwax.schemas.catalog import STREAMS, ledgers
from beliefwax.schemas.json_schema import schema_text
from beliefwax.schemas.query_options import MAX_INTEGER, TIMES, Option, as_parameters
from beliefwax.schemas.rules import load_rules
from beliefwax.service.errors import Error
from beliefwax.service.limits import DEFAULT_PAGE_ROWS, MAX_PAGE_ROWS
from beliefwax.service.pages import MEDIA_TYPES, PAGING, TOTAL, WARNINGS
from beliefwax.service.parameters import options_of
from beliefwax.service.routes import Live

Schema = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_TIME = {"anyOf": [{"format": "date"}, {"format": "date-time"}]}
_BOUNDS: dict[str, Schema] = {
    **dict.fromkeys(TIMES, _TIME),
    **{name: {"minimum": 1, "maximum": MAX_INTEGER} for name in ("every", "budget")},
    **{name: {"minimum": 0} for name in ("alpha", "beta", "seconds")},
    "as_of_tick": {"minimum": -MAX_INTEGER, "maximum": MAX_INTEGER},
    "ledger": {"items": {"enum": list(ledgers(load_rules()))}},
    "format": {"enum": list(MEDIA_TYPES)},
    "limit": {"minimum": 0, "maximum": MAX_PAGE_ROWS, "default": DEFAULT_PAGE_ROWS},
    "offset": {"minimum": 0, "maximum": MAX_INTEGER, "default": 0},
}
_HEADERS = {
    TOTAL: ("integer", "The rows of the whole answer."),
    "Link": ("string", "The `next` and `prev` pages, where there are any."),
    WARNINGS: ("string", "A JSON array of warnings, such as of a misspelt name."),
}
_REFUSALS = {
    400: "The request is wrong, or asks what this store cannot answer.",
    401: "The token is missing or wrong.",
    403: "The Host or Origin is foreign, or the token may only read.",
    406: "No format is acceptable.",
    429: "Too much is waiting. Try again after Retry-After.",
    503: "The store cannot be read just now. Try again after Retry-After.",
}


router = APIRouter()


@router.get("/openapi.json", include_in_schema=False)
async def openapi(request: Request, store: Live) -> JSONResponse:
    return await store.compute(lambda: JSONResponse(document(request.app, store.view())))


def document(app: FastAPI, store: Ledgers) -> Schema:
    """Columns depend on the store's rules, so each result is run under them, on no rows."""
    empty = MemoryLedgers(HeldRows(), replace(store.manifest, pruned=Pruned()), store.rules)
    made = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    paths = made["paths"]
    for name, result in RESULTS.items():
        paths[f"/v1/results/{name}"] = {"get": _operation(result, empty, Query())}
    any_belief = Query(dict.fromkeys(EXPLAIN.filters, ("",)))
    paths["/v1/explain"] = {"get": _operation(EXPLAIN, empty, any_belief)}

    components = made.setdefault("components", {})
    schemas = components.setdefault("schemas", {})
    schemas |= {"Error": Error.model_json_schema(), **_events()}
    error = {"application/json": {"schema": {"$ref": f"{_SCHEMAS}Error"}}}
    for responses in (each["responses"] for path in paths.values() for each in path.values()):
        if "HTTPValidationError" in str(responses.get("422")):  # we answer those with a 400
            del responses["422"]
        for status, meaning in _REFUSALS.items():
            responses.setdefault(str(status), {"description": meaning, "content": error})
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    if app.state.access.needs_token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        made["security"] = [{"token": []}]
    return made


def parameters(options: Mapping[str, Option]) -> list[Schema]:
    return [
        {
            "name": name,
            "in": "query",
            "description": option.help,
            "schema": msgspec.json.schema(option.type) | _BOUNDS.get(name, {}),
        }
        for name, option in options.items()
    ]


def _operation(result: Result, empty: Ledgers, query: Query) -> Schema:
    taken = parameters(options_of(result) | PAGING)
    for parameter in taken:
        if parameter["name"] in query.where:
            parameter |= {"required": True, "schema": {"type": "string"}}
    columns = bytes_as_text(result.job(empty, query).collect()).schema
    free_form = json_columns(result.name, columns.names())
    row = {name: {} if name in free_form else _type(kind) for name, kind in columns.items()}
    rows = {"type": "array", "items": {"type": "object", "properties": row}}
    success = {
        "description": "One page of rows. Some options, such as `by`, give other columns.",
        "headers": {
            name: {"description": text, "schema": {"type": kind}}
            for name, (kind, text) in _HEADERS.items()
        },
        "content": {media_type: {} for media_type in MEDIA_TYPES.values()}
        | {MEDIA_TYPES["json"]: {"schema": rows}},
    }
    return {
        "operationId": result.name.replace("-", "_"),
        "tags": ["results"],
        "summary": result.name,
        "description": as_parameters(result.description),
        "parameters": taken,
        "responses": {"200": success},
    }


def _events() -> Schema:
    """Each stream's JSON Schema, with its parts beside it."""
    about = "The schema with its stream's name has its fields. One that does not fit is refused."
    schemas: Schema = {"Event": {"type": "object", "description": about}}
    for stream in STREAMS:
        own = json.loads(schema_text(stream).replace("#/$defs/", f"{_SCHEMAS}{stream}."))
        del own["$schema"]
        schemas |= {f"{stream}.{name}": part for name, part in own.pop("$defs", {}).items()}
        schemas[stream] = own
    return schemas


def _type(kind: pl.DataType) -> Schema:
    if isinstance(kind, pl.List):
        return {"type": ["array", "null"]}
    if isinstance(kind, pl.Datetime):
        return {"type": ["string", "null"], "format": "date-time"}
    names = {int: "integer", float: "number", bool: "boolean", dict: "object"}
    return {"type": [names.get(kind.to_python(), "string"), "null"]}
