"""The one way in which HTTP, MCP and the updater write: a durable log that the flow reads."""

import asyncio
import logging
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import pyarrow as pa

from beliefwax.analytics.query import unknown
from beliefwax.analytics.store import open_ledgers
from beliefwax.connectors.posted import to_post
from beliefwax.connectors.store import locks
from beliefwax.connectors.store.post_log import Entry, Post, PostLog
from beliefwax.flows.process.beside import FlowProcess
from beliefwax.flows.process.gauges import why_unready
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.frames import MAX_ROWS
from beliefwax.service.errors import Refusal
from beliefwax.service.intake.backlog import Backlog
from beliefwax.service.intake.judging import judged
from beliefwax.service.intake.outcomes import Marks, marks_for, receipts_for
from beliefwax.service.intake.receipts import Outcome, Receipt, not_yet_visible
from beliefwax.service.live import LiveStore

__all__ = ["Intake", "Outcome", "Receipt"]

log = logging.getLogger(__name__)

LONGEST_WAIT = 30.0  # seconds, beyond two checkpoint intervals
_LAST_POSTS = 10.0  # seconds that a stop waits for the flow to apply them
_TIDY_EVERY = 1.0


@dataclass(eq=False)
class _Ticket:
    post: Post
    nbytes: int
    waits: bool
    durable: asyncio.Future[Receipt] = field(default_factory=asyncio.Future)
    visible: asyncio.Future[Receipt | None] = field(default_factory=asyncio.Future)
    """None if the outcomes cannot be had."""


class Intake:
    """Use it on the event loop, within `taking`."""

    def __init__(self, store: LiveStore, flow: FlowProcess) -> None:
        self._store, self._flow, self._settings = store, flow, flow.settings
        self._lock = locks.acquire(flow.settings.folder, locks.SERVER, timeout=2.0)
        position = flow.gauges.posted or 0
        self._log = PostLog(flow.settings.inbox, position)
        self._backlog = Backlog(flow.settings.checkpoint_every, position, self._log.end)
        self._queued: list[_Ticket] = []
        self._waiting: list[tuple[_Ticket, Entry, Marks]] = []
        self._has_posts, self._has_news = asyncio.Event(), asyncio.Event()
        self._is_closing = False

    async def post(
        self, stream: str, records: Sequence[bytes] | pa.RecordBatch, *, wait: bool = False
    ) -> Receipt:
        """Each record's JSON, or an unpacked frame. Returns once they are durable.

        With `wait`, it returns once queries see them, or with `visible` false if that takes too
        long. A `Refusal` means that they were not taken.
        """
        self.check(stream)
        if len(records) > MAX_ROWS:
            raise Refusal(413, f"more than the limit of {MAX_ROWS:,} records; send several posts")
        if not len(records):
            return Receipt(0, [], visible=wait)
        post = to_post(stream, list(records) if isinstance(records, Sequence) else records)
        self._queued.append(ticket := _Ticket(post, post.nbytes, wait))
        self._backlog.add(post, ticket.nbytes)
        self._has_posts.set()
        receipt = await asyncio.shield(ticket.durable)
        if not wait:
            return receipt
        timeout = LONGEST_WAIT + 2 * self._settings.checkpoint_every
        await asyncio.wait([ticket.visible], timeout=timeout)
        return (ticket.visible.done() and ticket.visible.result()) or not_yet_visible(receipt)

    def check(self, stream: str) -> None:
        """Raises what `post` would, so that a body need not be read for nothing."""
        if stream not in STREAMS:
            raise Refusal(404, str(unknown("stream", stream, STREAMS)))
        if self._is_closing or self._flow.ended:
            raise Refusal(503, "the server is stopping; nothing was taken", {"Retry-After": "5"})
        self._backlog.check()

    def why_unready(self) -> str | None:
        if self._is_closing or self._flow.ended:
            return "stopping"
        return why_unready(self._flow.gauges, self._settings.checkpoint_every, time.time())

    @asynccontextmanager
    async def taking(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()

        def on_news() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._has_news.set)

        self._flow.on_news = on_news
        with self._lock:
            async with asyncio.TaskGroup() as tasks:
                appending = tasks.create_task(self._keep_appending())
                answering = tasks.create_task(self._keep_answering())
                yield
                self._is_closing = True
                self._has_posts.set()
                await appending
                await self._drain()
                answering.cancel()

    async def _drain(self) -> None:
        """What the flow has not read by its stop stays in the log, for the next run."""
        deadline = time.monotonic() + _LAST_POSTS
        while self._backlog.published < self._backlog.end:
            if self._flow.ended or time.monotonic() > deadline:
                break
            await asyncio.sleep(0.02)

    async def _keep_appending(self) -> None:
        """Whatever arrives during one sync shares the next."""
        while self._queued or not self._is_closing:
            with suppress(TimeoutError):
                async with asyncio.timeout(None if self._log.is_empty else _TIDY_EVERY):
                    await self._has_posts.wait()
            if not self._is_closing:
                self._has_posts.clear()
            tickets, self._queued = self._queued, []
            entries: list[Entry] = []
            try:
                entries, receipts, marks = await asyncio.to_thread(self._append, tickets)
            except Exception as error:
                for ticket in tickets:
                    ticket.durable.set_exception(_not_taken(error))
            else:
                for ticket, entry, receipt in zip(tickets, entries, receipts, strict=True):
                    ticket.durable.set_result(receipt)
                    if ticket.waits:
                        self._waiting.append((ticket, entry, marks))
                        self._has_news.set()  # the flow may have been quicker
            nbytes = sum(ticket.nbytes for ticket in tickets)
            self._backlog.settle([ticket.post for ticket in tickets], nbytes, entries)

    def _append(self, tickets: list[_Ticket]) -> tuple[list[Entry], list[Receipt], Marks]:
        self._log.drop(self._backlog.published)
        if not tickets:
            return [], [], {}
        marks: Marks = {}
        if streams := {ticket.post.stream for ticket in tickets if ticket.waits}:
            with open_ledgers(self._store) as view:
                marks = marks_for(view, streams)
        posts = [ticket.post for ticket in tickets]
        receipts = judged(posts)
        return self._log.append(posts), receipts, marks

    async def _keep_answering(self) -> None:
        while await self._has_news.wait():
            self._has_news.clear()
            self._backlog.publish(self._flow.gauges.posted or 0)
            due = bisect_right(self._waiting, self._backlog.published, key=lambda w: w[1].last)
            ready, self._waiting = self._waiting[:due], self._waiting[due:]
            for stream in {entry.post.stream for _, entry, _ in ready}:
                await self._answer([each for each in ready if each[1].post.stream == stream])
            while self._flow.ended and self._waiting:
                self._waiting.pop()[0].visible.set_result(None)

    async def _answer(self, waiting: list[tuple[_Ticket, Entry, Marks]]) -> None:
        tickets, entries, marks = zip(*waiting, strict=True)

        def read() -> list[Receipt]:
            with open_ledgers(self._store) as view:
                return receipts_for(view, marks[0], entries)

        receipts: Sequence[Receipt | None] = [None] * len(tickets)
        try:
            receipts = await asyncio.to_thread(read)
        except Exception as error:
            log.error("The outcomes of posted records cannot be read: %s", error)
        for ticket, receipt in zip(tickets, receipts, strict=True):
            ticket.visible.set_result(receipt)


def _not_taken(error: Exception) -> Exception:
    if isinstance(error, OSError):
        cause = f"the records could not be made durable ({error.strerror}); send them again"
        return Refusal(503, cause, {"Retry-After": "5"})
    return error
