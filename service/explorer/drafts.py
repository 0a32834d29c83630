"""Views are worked out in threads and kept, so that no answer waits long for a large store.

An answer has the parts that are ready, or else the view's last complete draft, and says which.
"""

import asyncio
import time
from collections.abc import Callable, Generator, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from math import inf
from typing import Literal

from beliefwax.analytics.report.parts import Section
from beliefwax.service.explorer.visit import Part

PATIENCE = 0.6  # seconds that an answer waits for a new draft
_THREADS = 3
_MOST_VIEWS, _MOST_BYTES = 32, 100 << 20
_QUICK = 0.3  # seconds; a slower view rests between drafts, to leave the flow its share
_REST = 3  # times what the draft took
_UNWATCHED = 3  # seconds after which a draft gives way to another

State = Literal["current", "behind", "partial"]
Work = Callable[[], Generator[Part, None, None]]


@dataclass
class _Draft:
    version: str
    parts: list[Part] = field(default_factory=list)
    took: float = 0
    ended: float | None = None
    size: int = 0

    def is_resting(self) -> bool:
        return self.took > _QUICK and time.monotonic() - (self.ended or 0) < _REST * self.took


@dataclass
class _Kept:
    asked: float = 0
    complete: _Draft | None = None
    running: tuple[_Draft, Future[None]] | None = None


class Drafts:
    """Call it only from the event loop."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "explorer")
        self._kept: dict[Hashable, _Kept] = {}
        self._last_started = 0.0

    async def read(self, key: Hashable, version: str, work: Work) -> tuple[list[Part], State]:
        """`version` differs whenever `work` would give other parts."""
        kept = self._kept[key] = self._kept.pop(key, _Kept())  # the last asked for comes last
        kept.asked = time.monotonic()
        self._evict()
        if kept.running is not None and kept.running[1].done():
            kept.running = None
        last = kept.complete
        is_due = last is None or not (last.version == version or last.is_resting())
        if kept.running is None and is_due:
            self._last_started, draft = kept.asked, _Draft(version)
            kept.running = draft, self._threads.submit(self._write, kept, draft, work)
        if kept.running is not None:
            draft, future = kept.running
            if last is None or last.took < PATIENCE:
                await asyncio.wait([asyncio.wrap_future(future)], timeout=PATIENCE)
            if kept.complete is None:
                return list(draft.parts), "partial"
        assert kept.complete is not None
        return kept.complete.parts, "current" if kept.complete.version == version else "behind"

    def forget(self) -> None:
        """Drop every draft. Those under way stop at their next part."""
        for kept in self._kept.values():
            kept.asked = -inf
        self._kept.clear()

    def close(self) -> None:
        self.forget()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _write(self, kept: _Kept, draft: _Draft, work: Work) -> None:
        started = time.monotonic()
        with closing(work()) as parts:
            while kept.asked > self._last_started - _UNWATCHED:
                if (part := next(parts, None)) is None:
                    draft.ended = time.monotonic()
                    draft.took, kept.complete = draft.ended - started, draft
                    return
                draft.parts.append(part)
                draft.size += _size(part)

    def _evict(self) -> None:
        def size() -> int:
            return sum(kept.complete.size for kept in self._kept.values() if kept.complete)

        while len(self._kept) > _MOST_VIEWS or (len(self._kept) > 1 and size() > _MOST_BYTES):
            self._kept.pop(next(iter(self._kept))).asked = -inf


def _size(part: Part) -> int:
    panels = part.panels if isinstance(part, Section) else []
    return sum(int(panel.listing.rows.estimated_size()) for panel in panels if panel.listing)
