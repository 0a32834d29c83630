"""Ctrl-C and SIGTERM, as a request to checkpoint and end. Imports nothing slow."""

import signal
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM)

_requested = False


class StoppedEarly(Exception):
    """A stop came before the flow began, so there is nothing to checkpoint."""


def listen() -> None:
    """Bytewax takes no snapshot on a signal; it does when its sources end."""
    for number in SIGNALS:
        signal.signal(number, _on_signal)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


def requested() -> bool:
    return _requested


def _on_signal(number: int, frame: FrameType | None) -> None:
    global _requested
    _requested = True
