"""POST /v1/events/STREAM."""

import asyncio
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Path, Request, Response

from beliefwax.schemas import frames
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.query_options import Option
from beliefwax.service.bodies import body_of
from beliefwax.service.errors import Refusal, refusals
from beliefwax.service.intake import Intake, Outcome, Receipt
from beliefwax.service.intake.splitting import JSON_LINES, split
from beliefwax.service.openapi import parameters
from beliefwax.service.parameters import parse

router = APIRouter(tags=["events"])

WRITE_REFUSALS = refusals(
    {
        400: "The body cannot be read, so nothing was taken.",
        403: "The server or the token may only read.",
        408: "The body came too slowly.",
        413: "The body is past a limit.",
        415: "The body has a format or an encoding that is not read.",
        429: "The flow is behind, so nothing was taken. See Retry-After.",
        503: "The server is stopping, or its disk has failed. Send it again.",
    }
)
WAITING = {"wait": Option(bool, "Reply once queries see the records.")}
_SPLIT_AT_ONCE = 16 * 1024  # bytes; a thread would cost more than it spares the loop


async def _intake(request: Request) -> Intake:
    intake: Intake | None = request.app.state.intake
    if intake is None:
        raise Refusal(403, "this server is --read-only; post to the one that writes the store")
    return intake


Writing = Annotated[Intake, Depends(_intake)]
"""A route's parameter of this type gets the intake. A read-only server refuses the request."""


def waits(request: Request) -> bool:
    return bool(parse(request.query_params, WAITING).get("wait"))


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def json_content(kind: type, **instead: Any) -> dict[str, Any]:
    """A struct's schema in place, since OpenAPI's components hold only Pydantic's models."""
    schema = _schema(kind)
    schema["properties"] |= instead
    return {"content": {"application/json": {"schema": schema}}}


def _schema(kind: type) -> Any:
    return msgspec.json.schema(kind)["$defs"][kind.__name__]


_OUTCOMES = {
    name: _schema(Receipt)["properties"][name] | {"items": _schema(Outcome)}
    for name in ("refused", "records")
}
_RECEIPT = json_content(Receipt, **_OUTCOMES)
_EVENT = {"$ref": "#/components/schemas/Event"}
_BODIES = {
    "application/json": {"schema": {"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]}},
    JSON_LINES: {"schema": {"type": "string"}},
    frames.MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}},
}


@router.post(
    "/v1/events/{stream}",
    responses={
        200: {"description": "The records are durable, and queries see them.", **_RECEIPT},
        202: {"description": "The records are durable.", **_RECEIPT},
        422: {"description": "Every record was refused, and is a dead letter.", **_RECEIPT},
        **refusals({404: "No stream has this name."}),
        **WRITE_REFUSALS,
    },
    openapi_extra={
        "parameters": parameters(WAITING),
        "requestBody": {"required": True, "content": _BODIES},
    },
)
async def post_events(
    request: Request,
    intake: Writing,
    stream: Annotated[str, Path(json_schema_extra={"enum": [*STREAMS]})],
) -> Response:
    """One event, an array, JSON Lines or an Arrow IPC stream. A 2xx means that it is durable."""
    intake.check(stream)
    wait = waits(request)
    async with body_of(request) as body:
        arguments = body, stream, media_type(request)
        if len(body) <= _SPLIT_AT_ONCE and not body.startswith(frames.MARKER):
            records = split(*arguments)
        else:
            records = await asyncio.to_thread(split, *arguments)
        receipt = await intake.post(stream, records, wait=wait)
    status = 200 if receipt.visible else 202
    if receipt.refused and not receipt.accepted:
        status = 422
        receipt.error = f"every record was refused; the first: {receipt.refused[0].reason}"
    return Response(msgspec.json.encode(receipt), status, media_type="application/json")
