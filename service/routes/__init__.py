"""The HTTP routes. Each module has a `router`, which `build_app` includes."""

from typing import Annotated

from fastapi import Depends, Request

from beliefwax.service.live import LiveStore


async def _store(request: Request) -> LiveStore:
    store: LiveStore = request.app.state.store
    return store


Live = Annotated[LiveStore, Depends(_store)]
"""A route's parameter of this type gets the server's store."""
