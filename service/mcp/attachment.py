"""Finds a store's server or starts one, which lasts for as long as some client needs it.

From its first write a client holds a shared lock, its lease, which the kernel ends with its life.
A server that a client started stops once it can have that lock to itself. It keeps the lock while
it stops, so no client attaches to a server on its way out.
"""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import anyio

from beliefwax.connectors.store import locks
from beliefwax.connectors.store.address import server_url
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.schemas.errors import BeliefwaxError

_LEASE, _STARTING = "lease", "starting"
_LONGEST_START = 50.0  # clients commonly give a call a minute
_OTHER_WRITER = 5.0  # seconds in which it may end, or turn out to be a server
_POLL = 0.1


class Attachment:
    def __init__(self, folder: StoreFolder, rules: Path | None) -> None:
        self._folder, self._rules = folder, rules
        self._lease = ExitStack()

    async def server(self) -> str:
        """The URL of a server that takes writes."""
        with anyio.move_on_after(_LONGEST_START):
            return await anyio.to_thread.run_sync(self._attach, abandon_on_cancel=True)
        raise BeliefwaxError("the store's server is still starting; call again in a minute")

    def _attach(self) -> str:
        try:
            with _lock_file(self._folder, _STARTING) as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                lease = _lock_file(self._folder, _LEASE)  # anew, in case the store was replaced
                fcntl.flock(lease, fcntl.LOCK_SH)
                self._lease.close()
                self._lease.enter_context(lease)
                return self._find_or_start()
        except OSError as error:
            raise BeliefwaxError(f"{self._folder.path}: {error.strerror}") from None

    def _find_or_start(self) -> str:
        own, waiting_since = None, time.monotonic()
        while (url := server_url(self._folder)) is None:
            if own is not None and own.poll() is None:
                waiting_since = time.monotonic()
            elif any(locks.is_held(self._folder, name) for name in ("leader", locks.WANTED)):
                if time.monotonic() - waiting_since > _OTHER_WRITER:
                    raise BeliefwaxError(
                        "another command, such as `beliefwax run` or `import`, is writing to this "
                        "store, so for now it can only be read. Call again once that has ended; "
                        "`beliefwax serve` reads the same inputs and takes writes too"
                    )
            elif own is None:
                own = self._spawn()
            else:
                said = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise BeliefwaxError(f"the store's server could not start: {said}")
            time.sleep(_POLL)
        return url

    def _spawn(self) -> subprocess.Popen[bytes]:
        """In a session of its own, since a client kills our process group when it is done."""
        command = [sys.executable, "-P", "-m", "beliefwax.cli", "serve", "--while-leased"]
        command += [f"--store={self._folder.path.absolute()}", "--host=127.0.0.1", "--port=0"]
        command += [f"--rules={self._rules}"] if self._rules else []
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        threading.Thread(target=process.wait, daemon=True).start()  # so that no zombie is left
        return process

    @property
    def _log(self) -> Path:
        return self._folder.locks / "server.log"


def stop_when_unleased(folder: StoreFolder) -> None:
    """Or when a command wants the store. For a daemon thread of the server: it never returns."""
    with locks.acquire(folder, locks.YIELDING, _OTHER_WRITER), _lock_file(folder, _LEASE) as lease:
        while not locks.is_held(folder, locks.WANTED):
            with suppress(BlockingIOError):
                fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(_POLL)
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait()  # the locks must last until the process has gone


def _lock_file(folder: StoreFolder, name: str) -> BinaryIO:
    folder.locks.mkdir(parents=True, exist_ok=True)
    return (folder.locks / f"{name}.lock").open("a+b")
