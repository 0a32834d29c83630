"""How much the service does at once, and how large an answer may be."""

from collections.abc import Callable
from typing import TypeVar

import anyio

from beliefwax.service.errors import Refusal

T = TypeVar("T")

DEFAULT_PAGE_ROWS, MAX_PAGE_ROWS = 10_000, 100_000
MAX_PAGE_BYTES = 32 << 20  # as Arrow columns
MAX_VALUES = 1000  # in one query string
QUICK_AT_ONCE, QUICK_WAITING = 4, 1024
HEAVY_AT_ONCE, HEAVY_WAITING = 2, 32
MAX_STREAMS, STREAMS_AT_ONCE = 64, 2
STALLED_STREAM_SECONDS = 30


class Lane:
    """Threads for one kind of work, with a bounded queue before them."""

    def __init__(self, at_once: int, waiting: int) -> None:
        self._threads = anyio.CapacityLimiter(at_once)
        self._room = at_once + waiting

    async def run(self, work: Callable[[], T]) -> T:
        if not self._room:
            raise Refusal(429, "too many queries are waiting; try again", {"Retry-After": "1"})
        self._room -= 1
        try:
            return await anyio.to_thread.run_sync(work, limiter=self._threads)
        finally:
            self._room += 1
