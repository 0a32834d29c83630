"""POST /v1/logs: Claude Code's OpenTelemetry events, by OTLP over HTTP."""

import asyncio
import logging
import threading
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

import msgspec
from fastapi import APIRouter, FastAPI, Request

from beliefwax.flows.pinning import TOOL_TAGS
from beliefwax.producer.importers.otel_live import LiveTelemetry
from beliefwax.producer.importers.privacy import Privacy
from beliefwax.schemas.verdicts import AnswerReader
from beliefwax.service.bodies import body_of
from beliefwax.service.errors import Refusal
from beliefwax.service.live import LiveStore
from beliefwax.service.openapi import parameters
from beliefwax.service.routes.events import WAITING, WRITE_REFUSALS, Writing, media_type, waits

log = logging.getLogger(__name__)

MAX_EXPORT_BYTES = 16 << 20


class _Receiver:
    def __init__(self, store: LiveStore) -> None:
        self._store = store
        self._reading = threading.Lock()

    def records(self, export: bytes) -> tuple[dict[str, list[bytes]], int]:
        """By stream; and how many of the export's records could not be read."""
        with self._reading:
            events, unread = self._telemetry.events(export)
        by_stream = defaultdict(list)
        for event in events:
            by_stream[event.stream].append(msgspec.json.encode(event))
        return by_stream, unread

    @cached_property
    def _telemetry(self) -> LiveTelemetry:
        with self._store.view() as view:
            rules = view.rules
        if not TOOL_TAGS & rules.places.tags.keys():
            log.warning(
                "This store has no rule for the tags tool_ok and tool_failed, so tool calls are "
                "kept and counted, and move no belief. Add those rules, or use a new --store."
            )
        return LiveTelemetry(Privacy(AnswerReader(rules.queen)))


@asynccontextmanager
async def _receiving(app: FastAPI) -> AsyncIterator[None]:
    app.state.telemetry = _Receiver(app.state.store)
    yield


router = APIRouter(tags=["events"], lifespan=_receiving)

_RESOURCES = {"type": ["array", "null"], "items": {"type": "object"}}
_EXPORT = {"type": "object", "properties": {"resourceLogs": _RESOURCES}}


@router.post(
    "/v1/logs",
    responses=WRITE_REFUSALS,
    openapi_extra={
        "parameters": parameters(WAITING),
        "requestBody": {"required": True, "content": {"application/json": {"schema": _EXPORT}}},
    },
)
async def post_logs(
    request: Request,
    intake: Writing,
) -> dict[str, Any]:
    """Claude Code's tool calls and permissions, as OTLP JSON. Secrets are removed first."""
    if "protobuf" in media_type(request):
        raise Refusal(415, "only JSON is read; set OTEL_EXPORTER_OTLP_LOGS_PROTOCOL=http/json")
    intake.check("episodes")
    wait = waits(request)
    async with body_of(request, MAX_EXPORT_BYTES) as body:
        by_stream, rejected = await asyncio.to_thread(request.app.state.telemetry.records, body)
    receipts = await asyncio.gather(
        *(intake.post(stream, records, wait=wait) for stream, records in by_stream.items())
    )
    reasons = [outcome.reason for receipt in receipts for outcome in receipt.refused]
    reasons += ["a record lacks its session.id, or has a field of the wrong type"] * rejected
    if not reasons:
        return {}
    return {"partialSuccess": {"rejectedLogRecords": str(len(reasons)), "errorMessage": reasons[0]}}
