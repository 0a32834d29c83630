"""The `Store` that a server keeps for its whole life. It holds the present in memory."""

import logging
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import anyio
import polars as pl
from xxhash import xxh64_hexdigest

from beliefwax.analytics.catalog import named
from beliefwax.analytics.query import Result
from beliefwax.analytics.results.explain import EXPLAIN
from beliefwax.analytics.results.places import AS_OF, latest_beliefs
from beliefwax.analytics.store import Store
from beliefwax.analytics.warnings import collecting_warnings
from beliefwax.connectors.store.folder import Manifest
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.query_options import as_parameters
from beliefwax.schemas.rules import Rules
from beliefwax.service import limits
from beliefwax.service.errors import Refusal
from beliefwax.service.live.folder import LiveFolder, unavailable
from beliefwax.service.live.ledgers import LiveLedgers, Memory

__all__ = ["Answer", "LiveStore"]

log = logging.getLogger(__name__)

T = TypeVar("T")

_FOLLOW_EVERY = 0.5  # seconds


class Answer(NamedTuple):
    rows: pl.DataFrame
    warnings: list[str]
    """What the command line would print beside the rows."""


class LiveStore(Store):
    """Each call sees what is published by then. Between calls it holds no file and no lock.

    Any thread may call it. Its plain methods block, so on the event loop use `ask` or `compute`.
    """

    def __init__(self, path: Path | str, *, rules: Path | str | None = None) -> None:
        super().__init__(path, rules=rules)
        self.path = Path(path).absolute()
        self._folder = LiveFolder(self.path)
        self._memory: Memory | None = None
        self._quick = limits.Lane(limits.QUICK_AT_ONCE)
        self._others = limits.Lane(limits.OTHERS_AT_ONCE, each_kind=1)
        self.why_unready: str | None = "reading the store"
        """None while `follow` has the beliefs in memory."""

    @property
    def rules_file(self) -> Path | None:
        return self._rules_file

    def answer(self, name: str, /, **options: Any) -> Answer:
        """A named result, or `explain`."""
        with collecting_warnings() as warnings:
            rows = self.explain(**options) if name == "explain" else self.query(name, **options)
        return Answer(rows, [as_parameters(self.without_paths(each)) for each in warnings])

    async def ask(self, name: str, /, **options: Any) -> Answer:
        """`answer`, in a thread."""
        result = EXPLAIN if name == "explain" else named(name)
        return await self.compute_for(result, options, lambda: self.answer(name, **options))

    async def compute_for(
        self, result: Result, options: Mapping[str, Any], work: Callable[[], T]
    ) -> T:
        """`compute`, for work that asks one result. Its past and its trends are a kind apart."""
        reads_history = any(options.get(name) is not None for name in ("by", *AS_OF))
        kind = result.name, reads_history
        return await self.compute(work, quick=result.is_quick(options), kind=kind)

    async def compute(
        self, work: Callable[[], T], *, quick: bool = False, kind: Hashable = None
    ) -> T:
        """Run something that reads the store, in a thread. Quick work has threads of its own.

        Other work runs one of a `kind` at a time, so many slow queries hold up only their like.
        Kinds must be few. By default each function is one.
        """

        def run() -> T:
            with self.blaming_rewrites():
                return work()

        if quick:
            return await self._quick.run(run)
        return await self._others.run(run, kind or getattr(work, "__qualname__", None))

    def view(self) -> LiveLedgers:
        """`open_ledgers`, with the type that it has here."""
        memory = self._memory_under(self._manifest())
        return LiveLedgers(self._folder, memory, memory.rules)

    def version(self) -> str:
        """Changes whenever anything is published, pruned or forgotten. It reads no rows."""
        with self.view() as view:
            ends = [view.versions(ledger) for ledger in view.declared]
        return xxh64_hexdigest(repr((view.manifest.edition, view.manifest.pruned, ends)).encode())

    async def follow(self) -> None:
        """Keep the beliefs in memory near the ledger's end, so that no query has far to go."""
        while True:
            try:
                await anyio.to_thread.run_sync(self.catch_up, abandon_on_cancel=True)
                self.why_unready = None
            except Refusal as refusal:
                self.why_unready = self.without_paths(str(refusal))
            except Exception as error:
                if self.why_unready != (why := "the store cannot be read; the log has the cause"):
                    log.error("The store cannot be read: %s", error)
                self.why_unready = why
            await anyio.sleep(_FOLLOW_EVERY)

    def catch_up(self) -> None:
        with self.blaming_rewrites(), self.view() as view:
            view.keep(beliefs := latest_beliefs(view))
        view.memory.merge(beliefs)

    @contextmanager
    def blaming_rewrites(self) -> Iterator[None]:
        """A read that fails while `forget` or `prune` changes the files is worth another try."""
        before = self._manifest()
        try:
            yield
        except (BeliefwaxError, OSError, pl.exceptions.PolarsError):
            if self._manifest() is before:
                raise
            raise unavailable("the store changed while it was being read; ask again") from None

    def without_paths(self, message: str) -> str:
        """A message that is fit for a caller, who need not know where the server keeps things."""
        if self._rules_file is not None:
            message = message.replace(f"{self._rules_file}:", "the server's rules:")
        return message.replace(f"{self.path}/", "").replace(str(self.path), "the store")

    def _memory_under(self, manifest: Manifest) -> Memory:
        if (memory := self._memory) is None or memory.manifest is not manifest:
            self._memory = memory = Memory(manifest, super()._rules_under(manifest))
        return memory

    def _rules_under(self, manifest: Manifest) -> Rules:
        return self._memory_under(manifest).rules

    def _ledgers(self, manifest: Manifest, rules: Rules) -> LiveLedgers:
        return LiveLedgers(self._folder, self._memory_under(manifest), rules)
