"""Finds a store's server or starts one, which lasts for as long as some client needs it.

A client holds a shared lock, its lease. A server that a client started waits to have that lock to
itself, and keeps it while it stops, so no client attaches to a server on its way out. The kernel
ends a dead client's lease.
"""

import asyncio
import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import BinaryIO

import anyio

from beliefwax.connectors.store import locks
from beliefwax.connectors.store.address import server_url
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.schemas.errors import BeliefwaxError

LEASE_SECONDS = 300.0
"""After a client's last write. `import` and `run` cannot have the store while a server does."""

_LEASE, _STARTING = "clients", "starting"
_LONGEST_START = 50.0  # clients commonly give a call a minute
_OTHER_WRITER = 5.0  # seconds in which it may end, or turn out to be a server
_LAST_STOP = 1.5  # clients commonly kill us two seconds after they close stdin
_POLL = 0.05


class Attachment:
    def __init__(self, folder: StoreFolder, rules: Path | None) -> None:
        self._folder, self._rules = folder, rules
        self._lease: tuple[BinaryIO, asyncio.TimerHandle] | None = None

    @asynccontextmanager
    async def server(self) -> AsyncIterator[str]:
        """The URL of a server that takes writes."""
        with anyio.move_on_after(_LONGEST_START) as waiting:
            lease, url = await anyio.to_thread.run_sync(self._attach, abandon_on_cancel=True)
        if waiting.cancelled_caught:
            raise BeliefwaxError("the store's server is still starting; call again in a minute")
        try:
            yield url
        finally:
            self._end_lease()
            self._lease = lease, asyncio.get_running_loop().call_later(LEASE_SECONDS, lease.close)

    async def leave(self) -> None:
        """The last client waits a moment, so that the next command finds the store free."""
        if self._lease is not None:
            self._end_lease()
            with anyio.move_on_after(_LAST_STOP):
                await anyio.sleep(_POLL)
                while locks.is_held(self._folder, _LEASE):
                    await anyio.sleep(_POLL)

    def _end_lease(self) -> None:
        if self._lease is not None:
            self._lease[0].close()
            self._lease[1].cancel()

    def _attach(self) -> tuple[BinaryIO, str]:
        try:
            with ExitStack() as unless_attached:
                lease = unless_attached.enter_context(_locked(self._folder, _LEASE, fcntl.LOCK_SH))
                with _locked(self._folder, _STARTING, fcntl.LOCK_EX):
                    url = self._find_or_start()
                unless_attached.pop_all()
                return lease, url
        except OSError as error:
            raise BeliefwaxError(f"{self._folder.path}: {error.strerror}") from None

    def _find_or_start(self) -> str:
        own, waiting_since = None, time.monotonic()
        while (url := server_url(self._folder)) is None:
            if own is not None and own.poll() is None:
                waiting_since = time.monotonic()
            elif locks.is_held(self._folder, "leader"):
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
    """For a daemon thread of the server. It never returns."""
    with _locked(folder, _LEASE, fcntl.LOCK_EX):
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait()


def _locked(folder: StoreFolder, name: str, mode: int) -> BinaryIO:
    """Unlike `locks.acquire`, it waits for as long as that takes, and without polling."""
    folder.locks.mkdir(parents=True, exist_ok=True)
    file = (folder.locks / f"{name}.lock").open("a+b")
    fcntl.flock(file, mode)
    return file
