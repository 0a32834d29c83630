"""The server's process: uvicorn here, and the flow in a child."""

import errno
import gc
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from beliefwax.connectors.store import locks
from beliefwax.connectors.store.address import announced, server_url
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.importing.store import with_preset
from beliefwax.flows.process import stopping
from beliefwax.flows.process.beside import FlowProcess
from beliefwax.flows.settings import RunSettings
from beliefwax.producer.updater.endpoint import Endpoint
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import load_rules
from beliefwax.service.access import Access
from beliefwax.service.app import build_app
from beliefwax.service.intake import Intake
from beliefwax.service.limits import MAX_HEAD_BYTES
from beliefwax.service.live import LiveStore

log = logging.getLogger(__name__)

Ready = Callable[[str], object]
"""Called with the server's URL, on a thread of its own, once requests are answered."""

_LAST_REQUESTS = 5  # seconds that a stop waits for them
_KEEP_ALIVE = 75  # seconds; longer than clients and proxies keep theirs, so that they close first


def serve(
    settings: RunSettings,
    host: str,
    port: int,
    on_ready: Ready | None = None,
    *,
    endpoint: Endpoint | None = None,
) -> None:
    """Run the flow and serve its store until SIGINT or SIGTERM. Call it on the main thread."""
    stopping.listen()
    access = Access.from_environment(host)
    locks.ask_to_yield(settings.folder)
    if url := server_url(settings.folder):
        raise BeliefwaxError(
            f"{settings.folder.path}: the server at {url} is writing to this store; "
            "use that one, add --read-only, or use another --store"
        )
    is_new = settings.fresh or settings.folder.manifest() is None
    if is_new and not (settings.rules_file or settings.rules):  # for what /v1/logs brings
        settings = replace(settings, rules=with_preset(load_rules()))
    with _listening(host, port) as listener:
        flow = FlowProcess(replace(settings, takes_posts=True))
        try:
            while flow.gauges.posted is None and not (flow.ended or stopping.requested()):
                time.sleep(0.02)
            if flow.gauges.posted is not None:
                store = LiveStore(settings.folder.path)
                _Server(store, access, flow, _url(listener), on_ready, endpoint).run([listener])
        finally:
            flow.stop()


def serve_read_only(
    path: Path, host: str, port: int, on_ready: Ready | None = None, *, rules: Path | None = None
) -> None:
    """Serve a store that another run writes, or that none does."""
    stopping.listen()
    access, folder = Access.from_environment(host), StoreFolder(path)
    if folder.manifest() is None and not locks.is_held(folder, "leader"):
        folder.existing_manifest()
    with _listening(host, port) as listener:
        store = LiveStore(path, rules=rules)
        _Server(store, access, None, _url(listener), on_ready).run([listener])


class _Server(uvicorn.Server):
    def __init__(
        self,
        store: LiveStore,
        access: Access,
        flow: FlowProcess | None,
        url: str,
        on_ready: Ready | None,
        endpoint: Endpoint | None = None,
    ) -> None:
        self._store, self._flow, self._url, self._on_ready = store, flow, url, on_ready
        self._intake = Intake(store, flow) if flow else None
        self._while_listening = AsyncExitStack()
        config = uvicorn.Config(
            build_app(store, access, self._intake, endpoint),
            http="h11",  # httptools would buffer a header of any size, ahead of the guard
            h11_max_incomplete_event_size=MAX_HEAD_BYTES,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE,
            timeout_graceful_shutdown=_LAST_REQUESTS,
        )
        super().__init__(config)

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        async with AsyncExitStack() as stack:
            if self._intake is not None:
                await stack.enter_async_context(self._intake.taking())
            await super().serve(sockets)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # or each full collection would stall every request, to walk the imports
        if self._flow is not None:
            self._while_listening.enter_context(announced(self._flow.settings.folder, self._url))
        how = "" if self._flow else ", read-only,"
        log.info("Serving %s%s at %s (Ctrl-C stops it)", self._store.path, how, self._url)
        if self._on_ready is not None:
            threading.Thread(target=self._on_ready, args=(self._url,), daemon=True).start()

    async def on_tick(self, counter: int) -> bool:
        has_lost_its_flow = self._flow is not None and self._flow.ended
        self.should_exit |= has_lost_its_flow or stopping.requested()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._while_listening.aclose()
        await super().shutdown(sockets)


@contextmanager
def _listening(host: str, port: int) -> Iterator[socket.socket]:
    """Before the flow starts, so that a busy port changes nothing. Early requests wait."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise BeliefwaxError(
                f"port {port} is in use on {host}; choose another --port, or 0 for any free one"
            ) from None
        cause = str(error.strerror).partition(" (while")[0]
        raise BeliefwaxError(
            f"cannot listen on {host}:{port}: {cause}; check --host and --port"
        ) from None
    with listener:
        # Connections inherit it. asyncio would not set it, since this socket names no protocol.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield listener


def _url(listener: socket.socket) -> str:
    """For this machine."""
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
