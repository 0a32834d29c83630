"""The ASGI app: every route, behind one guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import anyio
from fastapi import FastAPI

from beliefwax.producer.updater.endpoint import Endpoint
from beliefwax.service import explorer, openapi
from beliefwax.service.access import Access, Guard
from beliefwax.service.errors import handle_errors
from beliefwax.service.intake import Intake
from beliefwax.service.live import LiveStore
from beliefwax.service.routes import changes, distill, events, health, logs, mcp, results


def build_app(
    store: LiveStore,
    access: Access | None = None,
    intake: Intake | None = None,
    endpoint: Endpoint | None = None,
) -> FastAPI:
    """With no `intake`, the app only reads. `endpoint` is the updater's language model."""
    access = access or Access()
    app = FastAPI(
        title="beliefwax",
        version=version("beliefwax"),
        summary="What your agents have come to believe, and why.",
        openapi_url=None,
        lifespan=_following,
    )
    app.state.store, app.state.access, app.state.intake = store, access, intake
    app.state.streams = changes.Streams(store)
    app.state.distilling = intake and endpoint and distill.Distilling(store, intake, endpoint)
    handle_errors(app)
    app.add_middleware(Guard, access=access)
    app.include_router(health.router)
    app.include_router(openapi.router)
    app.include_router(results.router)
    app.include_router(events.router)
    app.include_router(logs.router)
    app.include_router(distill.router)
    app.include_router(changes.router)
    app.include_router(mcp.router)
    app.include_router(explorer.router)
    return app


@asynccontextmanager
async def _following(app: FastAPI) -> AsyncIterator[None]:
    """A router may have a `lifespan` of its own; FastAPI runs them all."""
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(app.state.store.follow)
        yield
        tasks.cancel_scope.cancel()
