"""`/`, and the other views. Each address gives a whole page, which its script then keeps live."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import asynccontextmanager
from functools import partial

import anyio
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from beliefwax.analytics.report.contents import pruning, trimmed
from beliefwax.analytics.report.parts import Section, label
from beliefwax.analytics.report.survey import Frames
from beliefwax.analytics.warnings import collecting_warnings
from beliefwax.connectors.store.folder import Manifest
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.wording import printable
from beliefwax.service.errors import Refusal
from beliefwax.service.explorer.assets import ASSETS, POLICY, asset
from beliefwax.service.explorer.drafts import Drafts, State
from beliefwax.service.explorer.links import Links
from beliefwax.service.explorer.moments import Moment, caveats, spans
from beliefwax.service.explorer.page import PAGE, render
from beliefwax.service.explorer.views import VIEWS
from beliefwax.service.explorer.visit import Notice, Part, Slider, View, Visit
from beliefwax.service.live import LiveStore
from beliefwax.service.live.ledgers import LiveLedgers

log = logging.getLogger(__name__)

_HEALTH_AGES = 30  # seconds; health falls with the clock while nothing is published


class _Explorer:
    def __init__(self, store: LiveStore, offers_commands: bool) -> None:
        self._store, self._offers_commands = store, offers_commands
        self._manifest: Manifest | None = None
        self._of_places: tuple[object, Frames] = (None, {})
        self.drafts = Drafts()

    async def page(self, path: str, request: Request) -> HTMLResponse:
        asked = {name: text for name, text in request.query_params.items() if text}
        given = {name: asked[name] for name in VIEWS[path].takes if name in asked}
        pages = {name: text for name, text in asked.items() if name.startswith(PAGE)}
        try:
            when = Moment.asked(asked, VIEWS[path].ledgers)
            links = Links(path, given, when.parameter if when else {}, pages)
            return await self._response(*await self._read(links, when), links, when)
        except BeliefwaxError as error:
            return await self._response([self._notice(error)], "current", Links(path, given, {}))

    async def _read(self, links: Links, when: Moment | None) -> tuple[list[Part], State]:
        manifest, version, ageing = await self._store.compute(self._version, quick=True)
        if manifest is not self._manifest:  # what was forgotten or pruned must not linger here
            self.drafts.forget()
            self._manifest, self._of_places = manifest, (None, {})
        if when is None and "vital_updates" in VIEWS[links.path].ledgers:
            version += f" {ageing}"
        key = (links.path, when, *links.given.items())
        return await self.drafts.read(key, version, partial(self._parts, links, when))

    def _version(self) -> tuple[Manifest, str, int]:
        with self._store.view() as view:
            ageing = int(time.monotonic() // _HEALTH_AGES) if view.versions("vital_updates") else 0
        return view.manifest, self._store.version(), ageing

    def _parts(self, links: Links, when: Moment | None) -> Generator[Part, None, None]:
        store, view = self._store, VIEWS[links.path]
        try:
            with collecting_warnings() as warnings, store.blaming_rewrites(), store.view() as now:
                if clocks := spans(now, view.ledgers):
                    yield Slider(clocks)
                if cut := pruning(now):
                    yield Notice(cut)
                shared = None if links.given else self._shared(now, view, when)
                visit = Visit(
                    now, view, links.given, when, store.rules_file, self._offers_commands, shared
                )
                for part in view.parts(visit):
                    if not isinstance(part, Section) or (part := trimmed(part)).panels:
                        yield part
                if when is not None:
                    warnings += caveats(now, when, view.ledgers)
                for text in warnings:
                    if "leaves out what was pruned" not in text:  # which is said once, above
                        yield Notice(printable(store.without_paths(text)))
        except BeliefwaxError as error:
            yield self._notice(error)
        except Exception:
            log.exception("The explorer's view /%s failed", links.path)
            yield Notice("This view failed; the server's log has the cause.", 500)

    def _shared(self, now: LiveLedgers, view: View, when: Moment | None) -> Frames | None:
        """Findings, Places and Trends need the same frames. Those of the last reading are kept."""
        if "belief_updates" not in view.ledgers:
            return None
        reading, kept = (now.manifest, now.versions("belief_updates"), when), self._of_places
        if kept[0] != reading:
            kept = self._of_places = (reading, {})
        return kept[1]

    def _notice(self, error: BeliefwaxError) -> Notice:
        text = printable(self._store.without_paths(str(error)))
        status = error.status if isinstance(error, Refusal) else 400
        return Notice(f"This cannot be shown: {text}{'' if text.endswith('?') else '.'}", status)

    async def _response(
        self, parts: list[Part], state: State, links: Links, when: Moment | None = None
    ) -> HTMLResponse:
        store = label(self._store.path.resolve().name)
        page = await anyio.to_thread.run_sync(render, parts, state, links, when, store)
        status = max((part.status for part in parts if isinstance(part, Notice)), default=200)
        return HTMLResponse(page, status, {"Content-Security-Policy": POLICY})


def _explorer(app: FastAPI) -> _Explorer:
    if not hasattr(app.state, "explorer"):
        app.state.explorer = _Explorer(app.state.store, not app.state.access.needs_token)
    explorer: _Explorer = app.state.explorer
    return explorer


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    try:
        yield
    finally:
        _explorer(app).drafts.close()
        del app.state.explorer


def _page_at(path: str) -> Callable[[Request], Awaitable[HTMLResponse]]:
    async def page(request: Request) -> HTMLResponse:
        return await _explorer(request.app).page(path, request)

    return page


router = APIRouter(include_in_schema=False, lifespan=_lifespan)
for _path in VIEWS:
    router.add_api_route(f"/{_path}", _page_at(_path), methods=["GET", "HEAD"])


@router.get("/assets/{name}")
def _asset(name: str) -> Response:
    if name not in ASSETS:
        raise Refusal(404, "the explorer has no such file")
    media_type, content = asset(name)
    lasting = {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(content, media_type=media_type, headers=lasting)
