"""Takes each agent's exchanges, in order, from the journal to a destination."""

import fcntl
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Annotated, Literal

import msgspec
from xxhash import xxh3_64_intdigest

from beliefwax.connectors.store import locks
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.distilling.destinations import Destination, Served, drop_stored
from beliefwax.flows.distilling.forgetting import erased_exchange
from beliefwax.flows.distilling.journal import LOCK, Entry, Journal
from beliefwax.producer.updater.endpoint import Endpoint, EndpointError
from beliefwax.producer.updater.exchange import Exchange, read_exchange
from beliefwax.producer.updater.replies import NotDistilled, propose
from beliefwax.schemas.events import doc
from beliefwax.schemas.memory import Delta

_AGENT_LOCKS = 256


class Distilled(msgspec.Struct, frozen=True):
    """What came of an exchange."""

    agent: str
    id: str
    outcome: Annotated[
        Literal["distilled", "duplicate", "failed", "forgotten"],
        doc("A `duplicate` was distilled before. One that `failed` is kept, with the reason."),
    ]
    reason: str | None = None
    record: Annotated[Delta | None, doc("What the model proposed, as an event.")] = None


class Distiller:
    def __init__(
        self,
        folder: StoreFolder,
        endpoint: Endpoint,
        destination: Destination,
        *,
        keep_going: bool = False,
    ) -> None:
        """With `keep_going`, an exchange fails if it gets no reply. Else it waits, and we raise."""
        self.journal = Journal(folder)
        self._folder, self._endpoint, self._destination = folder, endpoint, destination
        self._keep_going = keep_going
        self._eraser = folder.existing_manifest().eraser()

    def read(self, record: bytes, agent: str | None = None) -> Exchange:
        """Without the key, which an agent's tool may have printed. Raises `InvalidEvent`."""
        text = self._endpoint.without_key(record.decode(errors="surrogateescape"))
        return read_exchange(text.encode(errors="surrogateescape"), agent)

    def one(self, exchange: Exchange) -> Distilled:
        """Distill it now, after those of its agent that wait."""
        own = Distilled(exchange.agent, str(exchange.id), "duplicate")
        with self._alone_with(exchange.agent):
            self.journal.add([exchange], again=True)
            drop_stored(self._folder, self.journal, exchange.agent)
            while distilled := self._advance(exchange.agent):
                own = distilled if distilled.id == own.id else own
        return own

    def unattended_agent(self) -> str | None:
        """Whose exchange has waited the longest, unless a `distill` is at work on them."""
        if not self.journal.path.exists() or locks.is_held(self._folder, LOCK):
            return None
        if self.journal.next_agent(()) is not None:
            drop_stored(self._folder, self.journal)
        return self.journal.next_agent(())

    def work_off(self, concurrency: int) -> Iterator[Distilled]:
        """All that waits, the oldest first, for up to `concurrency` agents at a time."""
        drop_stored(self._folder, self.journal)
        pool, busy = ThreadPoolExecutor(concurrency), dict[Future[Distilled | None], str]()
        errors: list[BaseException] = []
        try:
            while True:
                while len(busy) < concurrency and not errors:
                    if (agent := self.journal.next_agent(busy.values())) is None:
                        break
                    busy[pool.submit(self.next_of, agent)] = agent
                if not busy:
                    break
                for future in wait(busy, return_when=FIRST_COMPLETED).done:
                    del busy[future]
                    if error := future.exception():
                        errors.append(error)  # the replies on their way are paid for
                    elif distilled := future.result():
                        yield distilled
        finally:
            pool.shutdown(wait=False)  # but Ctrl-C does not wait for them
        if errors:
            raise errors[0]

    def next_of(self, agent: str) -> Distilled | None:
        """Distill the agent's first that waits, if any does."""
        with self._alone_with(agent):
            return self._advance(agent)

    def _advance(self, agent: str) -> Distilled | None:
        if (entry := self.journal.next_of(agent)) is None:
            return None
        if self._eraser and erased_exchange(entry.exchange, self._eraser) is None:
            self.journal.done([entry.hash])
            return Distilled(agent, entry.id, "forgotten")
        try:
            return self._hand_over(entry, entry.record or self._ask(entry))
        except NotDistilled as failure:
            return self._fail(entry, str(failure))

    def _ask(self, entry: Entry) -> bytes:
        if isinstance(self._destination, Served):
            # An earlier `distill` sent these, and the store may not have read them yet.
            for earlier in self.journal.entries("sent", agent=entry.agent):
                self._destination.take(entry.agent, earlier.record)
                self.journal.done([earlier.hash])
        existing = self._destination.memories(entry.agent)
        try:
            proposed = propose(self._endpoint, read_exchange(entry.exchange), existing)
        except EndpointError as error:
            if self._keep_going and error.is_transient:
                raise NotDistilled(str(error)) from None
            raise
        self.journal.answered(entry, record := msgspec.json.encode(proposed))
        return record

    def _hand_over(self, entry: Entry, record: bytes) -> Distilled:
        outcome, reason = self._destination.take(entry.agent, record)
        if outcome == "refused":
            raise NotDistilled(f"the record was refused: {reason}")
        if outcome == "sent":
            self.journal.sent(entry, record)
        else:
            self.journal.done([entry.hash])
        if outcome == "ignored":
            return Distilled(entry.agent, entry.id, "forgotten")
        return Distilled(
            entry.agent, entry.id, "distilled", record=msgspec.json.decode(record, type=Delta)
        )

    def _fail(self, entry: Entry, reason: str) -> Distilled:
        kept = msgspec.json.encode(msgspec.json.decode(entry.exchange) | {"failure": reason})
        self.journal.failed(entry, (self._eraser and erased_exchange(kept, self._eraser)) or kept)
        return Distilled(entry.agent, entry.id, "failed", reason)

    @contextmanager
    def _alone_with(self, agent: str) -> Iterator[None]:
        """A command and a server may work on one journal."""
        number = xxh3_64_intdigest(agent.encode()) % _AGENT_LOCKS
        with (self._folder.locks / f"distill-{number:03}.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
