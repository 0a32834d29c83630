"""The `Store` that a server keeps for its whole life."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import polars as pl

from beliefwax.analytics.catalog import named
from beliefwax.analytics.store import Store
from beliefwax.service import limits

T = TypeVar("T")

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class Answer(NamedTuple):
    rows: pl.DataFrame
    warnings: list[str]
    """What the command line would print beside the rows."""


class LiveStore(Store):
    """Each call sees what is published by then. Any thread may call it.

    `Store`'s own methods block, so on the event loop use `ask` or `compute`.
    """

    def __init__(self, path: Path | str, *, rules: Path | str | None = None) -> None:
        self.path = Path(path).absolute()
        super().__init__(self.path, rules=rules)
        self._quick = limits.Lane(limits.QUICK_AT_ONCE, limits.QUICK_WAITING)
        self._heavy = limits.Lane(limits.HEAVY_AT_ONCE, limits.HEAVY_WAITING)

    def answer(self, name: str, /, **options: Any) -> Answer:
        """A named result, or `explain`."""
        with collecting_warnings() as warnings:
            rows = self.explain(**options) if name == "explain" else self.query(name, **options)
        return Answer(rows, list(map(self.without_paths, warnings)))

    async def ask(self, name: str, /, **options: Any) -> Answer:
        """`answer`, in a thread."""
        quick = name != "explain" and named(name).is_quick(options)
        return await self.compute(lambda: self.answer(name, **options), quick=quick)

    async def compute(self, work: Callable[[], T], *, quick: bool = False) -> T:
        """Run something that reads the store, in a thread. Quick work has threads of its own."""
        return await (self._quick if quick else self._heavy).run(work)

    def without_paths(self, message: str) -> str:
        """A message that is fit for a caller, who need not know where the server keeps things."""
        if self._rules_file is not None:
            message = message.replace(f"{self._rules_file}:", "the server's rules:")
        return message.replace(f"{self.path}/", "").replace(str(self.path), "the store")


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """What results log in this context goes to the list, and not to the server's log."""
    token = _warnings.set(warnings := [])
    try:
        yield warnings
    finally:
        _warnings.reset(token)


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (warnings := _warnings.get()) is None:
            logging.getLogger("beliefwax").handle(record)
        elif record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())


logging.getLogger("beliefwax.analytics").addHandler(_Collector())
logging.getLogger("beliefwax.analytics").propagate = False
