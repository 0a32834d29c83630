"""A child process, as its parent sees it. They speak over a socket; child.py has the other end."""

import logging
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe

from beliefwax.flows.process import stopping
from beliefwax.flows.process.gauges import Gauges
from beliefwax.schemas.errors import BeliefwaxError


class Crashed(BeliefwaxError):
    """A process died of something that a restart may cure."""


@dataclass
class Child:
    name: str
    process: subprocess.Popen[bytes]
    connection: Connection
    gauges: Gauges = field(default_factory=Gauges)
    heard_at: float = field(default_factory=time.monotonic)
    ready: bool = False
    ended: bool = False
    error: BaseException | None = None

    @classmethod
    def start(cls, name: str, module: str, **defaults: str) -> "Child":
        """Run a module of this package, with `defaults` for its environment."""
        ours, theirs = Pipe()
        command = [sys.executable, "-P", "-m", f"{__package__}.{module}", str(theirs.fileno())]
        # Signals wait, blocked, until the child has its handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, stopping.SIGNALS)
        try:
            # It inherits what the shell gave us, such as <(command). Python's own files stay here.
            os.set_inheritable(theirs.fileno(), True)
            process = subprocess.Popen(command, close_fds=False, env=defaults | os.environ)
            return cls(name, process, ours)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    def listen(self) -> None:
        """Wait for its next message, or its end."""
        try:
            message = self.connection.recv()
        except (EOFError, OSError):
            if (code := self.process.wait()) and self.error is None:
                how = (
                    f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited {code}"
                )
                self.error = Crashed(f"{self.name} {how}")
            self.ended = True
            return
        self.heard_at, self.ready = time.monotonic(), True
        if isinstance(message, Gauges):
            self.gauges = message
        elif isinstance(message, logging.LogRecord):
            logging.getLogger(message.name).handle(message)
        elif isinstance(message, RuntimeError):
            self.error = Crashed(f"{self.name} failed: {message}")
        elif isinstance(message, BaseException):
            self.error = message

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()
