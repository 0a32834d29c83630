"""Results log their warnings here. A server hands each to the caller who caused it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("beliefwax.analytics")

_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """What results log in this context goes to the list, and not to the log."""
    warnings: list[str] = []
    token = _collected.set(warnings)
    try:
        yield warnings
    finally:
        _collected.reset(token)


def _is_left_to_the_log(record: logging.LogRecord) -> bool:
    if (warnings := _collected.get()) is not None:
        warnings.append(record.getMessage())
    return warnings is None


log.addFilter(_is_left_to_the_log)
