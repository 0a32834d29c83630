"""POST /v1/distill: an exchange goes to the server's language model, and its deltas to the flow."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import TypeVar
from weakref import WeakValueDictionary

import anyio
import msgspec
from anyio import from_thread, to_thread
from fastapi import APIRouter, FastAPI, Request, Response

from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.embedded.models import Outcome
from beliefwax.flows.distilling.destinations import Served
from beliefwax.flows.distilling.distiller import Distilled, Distiller
from beliefwax.producer.updater.endpoint import Endpoint, EndpointError
from beliefwax.producer.updater.exchange import Exchange
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES
from beliefwax.service.bodies import body_of
from beliefwax.service.errors import Refusal, refusals
from beliefwax.service.intake import Intake
from beliefwax.service.live import LiveStore
from beliefwax.service.routes.events import WRITE_REFUSALS, Writing, json_content

log = logging.getLogger(__name__)

T = TypeVar("T")

AT_ONCE, MOST_WAITING = 8, 64
RESUME_EVERY = 30  # seconds
NO_MODEL = "this server has no language model; start it with --model NAME"


class Distilling:
    """The endpoint is the server's setting. No request can name another, nor see its key."""

    def __init__(self, store: LiveStore, intake: Intake, endpoint: Endpoint) -> None:
        self._store, self._intake, self._endpoint = store, intake, endpoint
        self._threads = anyio.CapacityLimiter(AT_ONCE)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._waiting = 0

    async def one(self, record: bytes) -> Distilled:
        """Returns once the memory is visible. Raises `InvalidEvent` or `Refusal`."""
        exchange = self._distiller.read(record)
        if self._waiting >= MOST_WAITING:
            raise Refusal(429, "too many exchanges wait for the model", {"Retry-After": "5"})
        self._waiting += 1
        try:
            return await self._in_turn(exchange.agent, partial(self._distiller.one, exchange))
        except EndpointError as error:
            kept = f"{error}. The exchange is kept, and will be asked about again"
            if error.is_transient:
                raise Refusal(503, kept, {"Retry-After": str(RESUME_EVERY)}) from None
            raise Refusal(502, kept) from None
        finally:
            self._waiting -= 1

    async def resume(self) -> None:
        """Work off what a crash or an outage left waiting."""
        while True:
            try:
                while agent := await asyncio.to_thread(self._distiller.unattended_agent):
                    await self._in_turn(agent, partial(self._distiller.next_of, agent))
            except Exception as error:
                log.warning("Exchanges wait: %s; trying again in %d s", error, RESUME_EVERY)
            await anyio.sleep(RESUME_EVERY)

    async def _in_turn(self, agent: str, work: Callable[[], T]) -> T:
        """An agent's later exchanges hold no thread while they wait."""
        async with self._turns.setdefault(agent, asyncio.Lock()):
            return await to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._threads)

    @cached_property
    def _distiller(self) -> Distiller:
        served = Served(self._store, lambda record: from_thread.run(self._post, record))
        return Distiller(StoreFolder(self._store.path), self._endpoint, served)

    async def _post(self, record: bytes) -> Outcome:
        (ended,) = (await self._intake.post("deltas", [record], wait=True)).records
        if ended.outcome == "accepted":
            behind = "the flow is behind; the reply is kept, so sending it again asks nothing"
            raise Refusal(503, behind, {"Retry-After": "5"})
        return Outcome(ended.outcome, ended.reason)


@asynccontextmanager
async def _resuming(app: FastAPI) -> AsyncIterator[None]:
    async with anyio.create_task_group() as tasks:
        if app.state.distilling is not None:
            tasks.start_soon(app.state.distilling.resume)
        yield
        tasks.cancel_scope.cancel()


router = APIRouter(tags=["events"], lifespan=_resuming)


_RECORD = {"type": ["object", "null"], "description": "`beliefwax schema deltas` gives its fields."}
_DISTILLED = json_content(Distilled, record=_RECORD)


@router.post(
    "/v1/distill",
    responses={
        **WRITE_REFUSALS,
        200: {"description": "Queries see what the exchange changed.", **_DISTILLED},
        422: {"description": "It failed, and is kept with the reason.", **_DISTILLED},
        **refusals(
            {
                404: "The server has no --model.",
                429: "Too many exchanges are under way, or the flow is behind. See Retry-After.",
                502: "The model's endpoint refuses the server. The exchange is kept.",
                503: "No reply came, or the flow is behind. The exchange is kept.",
            }
        ),
    },
    openapi_extra={"requestBody": {"required": True, **json_content(Exchange)}},
)
async def distill(request: Request, _: Writing) -> Response:
    """Have the server's language model turn one exchange into memory. None is applied twice."""
    distilling: Distilling | None = request.app.state.distilling
    if distilling is None:
        raise Refusal(404, NO_MODEL)
    async with body_of(request, MAX_RECORD_BYTES) as body:
        distilled = await distilling.one(body)
    answer = msgspec.structs.asdict(distilled)
    if has_failed := distilled.outcome == "failed":
        answer["error"] = distilled.reason
    status = 422 if has_failed else 200
    return Response(msgspec.json.encode(answer), status, media_type="application/json")
