"""How much the service does at once, and how large an answer may be."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import TypeVar

import anyio

from beliefwax.service.errors import Refusal

T = TypeVar("T")

DEFAULT_PAGE_ROWS, MAX_PAGE_ROWS = 10_000, 100_000
MAX_PAGE_BYTES = 32 << 20  # as Arrow columns
MAX_HEAD_BYTES = 64 << 10  # a request's address and headers
MAX_VALUES = 1000  # in one query string
QUICK_AT_ONCE, OTHERS_AT_ONCE = 4, 4
MAX_WAITING = 256  # of one kind
MAX_STREAMS, STREAMS_AT_ONCE = 64, 2
STALLED_STREAM_SECONDS = 30


class Lane:
    """Threads, with a bounded queue for each kind of work. No kind takes more than its share."""

    def __init__(self, threads: int, *, each_kind: int | None = None) -> None:
        self._threads = anyio.CapacityLimiter(threads)
        self._shares: dict[Hashable, anyio.Semaphore] = defaultdict(
            lambda: anyio.Semaphore(each_kind or threads, fast_acquire=True)
        )

    async def run(self, work: Callable[[], T], kind: Hashable = None) -> T:
        share = self._shares[kind]
        if share.statistics().tasks_waiting >= MAX_WAITING:
            raise Refusal(429, "too many such queries are waiting; try again", {"Retry-After": "1"})
        async with share:
            return await anyio.to_thread.run_sync(work, limiter=self._threads)
