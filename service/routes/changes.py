"""`/v1/changes`."""

import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import TypeVar

import anyio
from fastapi import APIRouter, Request
from sse_starlette.sse import EventSourceResponse, SendTimeoutError
from starlette.types import Receive, Scope, Send

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.schemas.catalog import ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.query_options import FILTERS, Option, option
from beliefwax.schemas.rules import load_rules
from beliefwax.service import limits
from beliefwax.service.changes import Feed
from beliefwax.service.errors import Refusal
from beliefwax.service.live import LiveStore
from beliefwax.service.openapi import parameters
from beliefwax.service.parameters import parse

T = TypeVar("T")

_POLL_SECONDS = 0.1
_BOOKMARK_SECONDS = 15

_COLUMNS = {column.name for ledger in ledgers(load_rules()).values() for column in ledger.columns}
_OPTIONS = {
    "ledger": Option(list[str], "The ledgers to follow. By default, the five models'."),
    **{name: option(name) for name in FILTERS if name in _COLUMNS},
    "rows": Option(bool, "If false, no rows: only a `published` event when the store changes."),
    "seconds": Option(float, "End the stream after this long."),
    "last_event_id": Option(str, "As the Last-Event-ID header, which overrides it."),
}

router = APIRouter(prefix="/v1", tags=["results"])


class _Stream(EventSourceResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(SendTimeoutError):  # the client has stopped reading, and may resume later
            await super().__call__(scope, receive, send)


class Streams:
    """The streams of one app. They take turns on threads of their own."""

    def __init__(self, store: LiveStore) -> None:
        self._store, self._open = store, 0
        self._lane = limits.Lane(limits.STREAMS_AT_ONCE)
        self._version, self._look_at = "", 0.0

    async def viewing(self, read: Callable[[Ledgers], T]) -> T:
        def work() -> T:
            with self._store.blaming_rewrites(), self._store.view() as view:
                return read(view)

        return await self._lane.run(work)

    def response(self, events: AsyncIterator[bytes], seconds: float) -> EventSourceResponse:
        if self._open >= limits.MAX_STREAMS:
            message = f"this server has {limits.MAX_STREAMS} streams open, which is its limit"
            raise Refusal(429, message, {"Retry-After": "5"})
        return _Stream(
            self._until(time.monotonic() + seconds, events),
            sep="\n",
            send_timeout=limits.STALLED_STREAM_SECONDS,
        )

    async def rows(self, feed: Feed) -> AsyncIterator[bytes]:
        bookmark_at, seen = 0.0, None
        while True:
            events = b""
            if (now := await self._recent_version()) != seen:
                feed.is_behind = False
                with suppress(Refusal):  # a rewrite is under way, and a `reset` will follow it
                    events = await self.viewing(feed.read)
                    seen = None if feed.is_behind else now
            # An id with no event: a client whose filter is quiet resumes from here all the same.
            if not events and time.monotonic() >= bookmark_at:
                bookmark_at = time.monotonic() + _BOOKMARK_SECONDS
                events = f"id: {feed.cursor}\n\n".encode()
            yield events
            if not feed.is_behind:
                await anyio.sleep(_POLL_SECONDS)

    async def notices(self, seen: str) -> AsyncIterator[bytes]:
        otherwise = f"id: {seen}\n\n".encode()
        while True:
            now = await self._recent_version()
            notice = f'event: published\nid: {now}\ndata: {{"version":"{now}"}}\n\n'
            yield otherwise if now == seen else notice.encode()
            seen, otherwise = now, b""
            await anyio.sleep(_POLL_SECONDS)

    async def version(self) -> str:
        self._look_at = time.monotonic() + _POLL_SECONDS
        self._version = await self._lane.run(self._store.version)
        return self._version

    async def _recent_version(self) -> str:
        """One look serves every stream, so a quiet store costs the same with one or with many."""
        if time.monotonic() >= self._look_at:
            with suppress(Refusal):
                await self.version()
        return self._version

    async def _until(self, end: float, events: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        self._open += 1
        try:
            async for chunk in events:
                if chunk:
                    yield chunk
                if time.monotonic() >= end or self._open > limits.MAX_STREAMS:
                    return
        finally:
            self._open -= 1


@router.get(
    "/changes",
    response_class=EventSourceResponse,
    responses={200: {"description": "Events.", "content": {"text/event-stream": {}}}},
    openapi_extra={"parameters": parameters(_OPTIONS)},
)
async def changes(request: Request) -> EventSourceResponse:
    """Each new row of a ledger, as a server-sent event with the ledger's name.

    Resume with Last-Event-ID. A `reset` event means that some rows cannot be sent: ask again.
    """
    given = parse(request.query_params, _OPTIONS)
    where = {name: tuple(given[name]) for name in FILTERS if name in given}
    last_id = request.headers.get("last-event-id") or given.get("last_event_id")
    if given.get("seconds", 0) < 0:
        raise BeliefwaxError("seconds: expected 0 or more")
    streams: Streams = request.app.state.streams
    if given.get("rows", True):
        asked = given.get("ledger", ())
        events = streams.rows(await streams.viewing(lambda view: Feed(view, asked, where, last_id)))
    elif where or "ledger" in given:
        raise BeliefwaxError("rows=false tells of the whole store, so it takes no filter or ledger")
    else:
        now = await streams.version()
        events = streams.notices(
            last_id if last_id and last_id.isascii() and last_id.isalnum() else now
        )
    return streams.response(events, given.get("seconds", math.inf))
