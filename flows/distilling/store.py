"""Readies a store for `distill`, and gives the destination that its state calls for."""

import http.client
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from beliefwax.analytics.store import Store
from beliefwax.connectors.posted import to_post
from beliefwax.connectors.store import locks, names, recovery
from beliefwax.connectors.store.address import server_url
from beliefwax.connectors.store.post_log import PostLog, segments
from beliefwax.embedded.models import Outcome
from beliefwax.flows.distilling.destinations import Destination, Queued, Served, drop_stored
from beliefwax.flows.distilling.journal import Journal
from beliefwax.flows.settings import RunSettings
from beliefwax.producer.delivery import Delivery
from beliefwax.schemas.errors import BeliefwaxError

_LOCK_TIMEOUT = 2.0
_POSTS_TRIED = 10


def make_store(settings: RunSettings) -> None:
    """If there is none. The journal lies in a store, so that `forget` and `backup` reach it."""
    if settings.folder.manifest() is None:
        from beliefwax.flows import preflight  # loads Bytewax

        checked = preflight.check_call(settings)
        with locks.acquire(settings.folder, "leader", _LOCK_TIMEOUT):
            preflight.open_store(settings, checked)


def to_topic(settings: RunSettings, delivery: Delivery) -> Destination:
    topic = delivery.topics(["deltas"])["deltas"]

    def send(agent: str, record: bytes) -> None:
        delivery.send(topic, record, agent)
        delivery.flush()

    return Queued(settings, send)


@contextmanager
def to_store(settings: RunSettings, run: Callable[[], object]) -> Iterator[Destination]:
    """Through the store's server. With none, records are posted as a server would, for `run` to
    apply when the block ends, however it ends.
    """
    folder = settings.folder
    if url := server_url(folder):
        yield Served(Store(folder.path), partial(_post, url))
        return

    def apply_posted() -> None:
        if segments(settings.inbox):
            run()
            drop_stored(folder, Journal(folder))

    if locks.is_running(folder):
        raise BeliefwaxError(
            f"{folder.path}: a run is writing to this store, and takes no records from others; "
            "give --kafka if it reads topics, or use `beliefwax serve` in its place"
        )
    apply_posted()  # what a crash left, which the next exchange must see
    try:
        with locks.acquire_leader(folder, _LOCK_TIMEOUT):
            locks.wait_for_writers(folder, _LOCK_TIMEOUT)
            position = recovery.read_committed(settings.state).sources.get(names.POSTED)
            log = PostLog(settings.inbox, position or 0)
            queued = Queued(settings, lambda _, record: log.append([to_post("deltas", [record])]))
            with closing(queued):
                yield queued
    finally:
        apply_posted()


def _post(url: str, record: bytes) -> Outcome:
    """A record that is posted twice is a duplicate, so a post in doubt is made again."""
    headers = {"Content-Type": "application/json", **_authorization()}
    for _ in range(_POSTS_TRIED):
        try:
            with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)) as server:
                server.request("POST", "/v1/events/deltas?wait=true", record, headers)
                response = server.getresponse()
                status, receipt = response.status, msgspec.json.decode(response.read())
        except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
            raise BeliefwaxError(f"the store's server, {url}: {error}; distill again") from None
        if status in (200, 422):
            return Outcome(receipt["records"][0]["outcome"], receipt["records"][0].get("reason"))
        if status not in (202, 429, 503):
            break
        time.sleep(1)
    hint = "; set BELIEFWAX_TOKEN to its token" if status in (401, 403) else ""
    raise BeliefwaxError(f"the store's server, {url}: {receipt.get('error', 'too slow')}{hint}")


def _authorization() -> dict[str, str]:
    tokens = os.environ.get("BELIEFWAX_TOKEN", "").split()
    if path := os.environ.get("BELIEFWAX_TOKEN_FILE"):
        tokens += Path(path).read_text("utf-8-sig").split()
    return {"Authorization": f"Bearer {tokens[0]}"} if tokens else {}
