"""The self model's clock."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from beliefwax.schemas.events import EARLIEST_MS


class Clock:
    """Times that never fall, so that setting the computer's clock back makes nothing younger."""

    def __init__(self, given: Callable[[], float] | None) -> None:
        self._given, self._seconds = given, given or time.monotonic
        is_dated = given is not None and given() * 1000 >= EARLIEST_MS
        self._origin = 0.0 if is_dated else round(time.time() - self._seconds(), 3)

    def now(self) -> datetime:
        if self._given is None:  # the monotonic clock stands still while a computer sleeps
            self._origin = max(self._origin, time.time() - self._seconds())
        return datetime.fromtimestamp(self._origin + self._seconds(), UTC)
