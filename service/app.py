"""The ASGI app: every route, behind one guard."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from beliefwax.service.access import Access, Guard
from beliefwax.service.errors import handle_errors
from beliefwax.service.live import LiveStore
from beliefwax.service.routes import health, results


def build_app(store: LiveStore, access: Access | None = None, intake: Any = None) -> FastAPI:
    """With no `intake`, the app only reads."""
    app = FastAPI(title="beliefwax", version=version("beliefwax"), docs_url=None, redoc_url=None)
    app.state.store, app.state.intake = store, intake
    handle_errors(app)
    app.add_middleware(Guard, access=access or Access())
    app.include_router(health.router)
    app.include_router(results.router)
    return app
