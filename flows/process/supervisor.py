"""A group of local worker processes, which live and die together."""

import logging
import math
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe, wait

from beliefwax.flows.process import stopping
from beliefwax.flows.process.gauges import Gauges, summed
from beliefwax.flows.process.worker import TICK, PeerLost, Report
from beliefwax.flows.settings import Plan, RunSettings, stop_file
from beliefwax.schemas.errors import BeliefwaxError

_LAST_WORDS = 2.0  # seconds in which the others may say why they ended


class Crashed(BeliefwaxError):
    """A worker died of something that a restart may cure."""


@dataclass
class _Child:
    index: int
    process: subprocess.Popen[bytes]
    connection: Connection
    gauges: Gauges = field(default_factory=Gauges)
    heard_at: float = field(default_factory=time.monotonic)
    ready: bool = False
    ended: bool = False
    error: BaseException | None = None

    def listen(self) -> None:
        try:
            message = self.connection.recv()
        except (EOFError, OSError):
            self.ended = True
            if (code := self.process.wait()) and self.error is None:
                how = (
                    f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited {code}"
                )
                self.error = Crashed(f"worker {self.index} {how}")
            return
        self.heard_at, self.ready = time.monotonic(), True
        if isinstance(message, Gauges):
            self.gauges = message
        elif isinstance(message, logging.LogRecord):
            logging.getLogger(message.name).handle(message)
        elif isinstance(message, RuntimeError):
            self.error = Crashed(f"worker {self.index} failed: {message}")
        elif isinstance(message, BaseException):
            self.error = message


def free_addresses(count: int) -> tuple[str, ...]:
    """On loopback only: these ports unpickle whatever they receive."""
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return tuple(f"127.0.0.1:{server.getsockname()[1]}" for server in servers)


def run_group(settings: RunSettings, plan: Plan, report: Report) -> None:
    """Run the workers to their end, or raise the first real error once all are dead."""
    children: list[_Child] = []
    try:
        children += (_spawn(index) for index in range(settings.processes))
        _listen_until(children, settings, report, lambda: all(child.ready for child in children))
        for child in children:
            with suppress(OSError):  # its death is noticed below
                child.connection.send((settings, plan, child.index))
            time.sleep(0.05)  # a worker that dials before its elder listens waits a whole second
        _listen_until(children, settings, report, lambda: all(child.ended for child in children))
    finally:
        for child in children:
            child.process.kill()
            child.process.wait()
            child.connection.close()


def _spawn(index: int) -> _Child:
    ours, theirs = Pipe()
    # Signals wait, blocked, until the child has its handlers.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, stopping.SIGNALS)
    try:
        command = [
            sys.executable,
            "-P",
            "-m",
            "beliefwax.flows.process.child",
            str(theirs.fileno()),
        ]
        return _Child(index, subprocess.Popen(command, pass_fds=[theirs.fileno()]), ours)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()


def _listen_until(
    children: list[_Child], settings: RunSettings, report: Report, finished: Callable[[], bool]
) -> None:
    give_up_at = math.inf
    while not finished() and time.monotonic() < give_up_at:
        alive = {child.connection: child for child in children if not child.ended}
        heard = wait(list(alive), TICK)
        for connection, child in alive.items():
            if connection in heard:
                child.listen()
            elif time.monotonic() > child.heard_at + settings.peer_timeout:
                child.error = child.error or Crashed(f"worker {child.index} froze")
        if stopping.requested():
            with suppress(OSError):
                stop_file(settings.folder).touch()
        report(summed(child.gauges for child in children))
        if any(child.error for child in children):
            give_up_at = min(give_up_at, time.monotonic() + _LAST_WORDS)
    if errors := [child.error for child in children if child.error]:
        # A lost peer only echoes a crash, and a crash says less than an error with a cause.
        first = min(errors, key=lambda e: (isinstance(e, PeerLost), isinstance(e, Crashed)))
        raise Crashed(str(first)) if isinstance(first, PeerLost) else first
