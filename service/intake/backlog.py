"""What has been taken and is not yet visible. It is bounded, so that no queue grows."""

import time
from collections import deque
from typing import NamedTuple

from beliefwax.connectors.store.post_log import Entry, Post
from beliefwax.service.errors import Refusal

MOST_RECORDS = 250_000
MOST_BYTES = 128 << 20
LONGEST_DELAY = 5.0  # seconds, beyond two checkpoint intervals


class _Logged(NamedTuple):
    last: int
    nbytes: int
    at: float


class Backlog:
    def __init__(self, checkpoint_every: float, published: int, end: int) -> None:
        """The log may start with records that an earlier server left."""
        self._longest_delay = LONGEST_DELAY + 2 * checkpoint_every
        self.published, self.end = published, end
        self._logged = deque([_Logged(end, 0, time.monotonic())] if end > published else [])
        self._unlogged = self._nbytes = 0

    def check(self) -> None:
        """Raises if there is no room for another post."""
        records = self.end - self.published + self._unlogged
        delay = time.monotonic() - self._logged[0].at if self._logged else 0.0
        if records >= MOST_RECORDS or self._nbytes >= MOST_BYTES or delay > self._longest_delay:
            raise Refusal(
                429,
                f"the flow is behind by {records:,} posted records; nothing of this request was "
                "taken, so send it again",
                {"Retry-After": "1"},
            )

    def add(self, post: Post, nbytes: int) -> None:
        self._unlogged += post.size
        self._nbytes += nbytes

    def settle(self, posts: list[Post], nbytes: int, entries: list[Entry]) -> None:
        """The posts are in the log as these entries, or have failed and have none."""
        self._unlogged -= sum(post.size for post in posts)
        if entries:
            self.end = entries[-1].last
            self._logged.append(_Logged(self.end, nbytes, time.monotonic()))
        else:
            self._nbytes -= nbytes
        self.publish(self.published)

    def publish(self, position: int) -> None:
        self.published = max(self.published, position)
        self.end = max(self.end, self.published)
        while self._logged and self._logged[0].last <= self.published:
            self._nbytes -= self._logged.popleft().nbytes
