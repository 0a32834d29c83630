"""Probes, which need no token."""

from fastapi import APIRouter, Request

from beliefwax.service.live.folder import unavailable
from beliefwax.service.routes import Live

router = APIRouter(tags=["health"])


@router.get("/healthz", openapi_extra={"security": []})
async def healthz() -> dict[str, str]:
    """Whether the server answers."""
    return {"status": "ok"}


@router.get("/readyz", openapi_extra={"security": []})
async def readyz(request: Request, store: Live) -> dict[str, str]:
    """Whether the beliefs are in memory, and the flow, if this server has one, takes events."""
    intake = request.app.state.intake
    if why := store.why_unready or (intake and intake.why_unready()):
        raise unavailable(why)
    return {"status": "ok"}
