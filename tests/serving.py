"""A real `beliefwax serve`, for tests."""

import signal
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from re import search
from tempfile import NamedTemporaryFile

import httpx2 as httpx
import psutil

from tests.support import COMMAND, encode, wait_for


@dataclass
class Server:
    store: Path
    process: subprocess.Popen
    log: Path
    http: httpx.Client

    @property
    def url(self):
        return str(self.http.base_url).rstrip("/")

    @property
    def flow(self):
        return psutil.Process(self.process.pid).children()[0]

    def post(self, stream, events, *, wait=True):
        """Dicts or raw bytes, as JSON Lines."""
        body, params = b"\n".join(map(encode, events)), {"wait": wait}
        headers = {"content-type": "application/x-ndjson"}
        return self.http.post(f"/v1/events/{stream}", content=body, params=params, headers=headers)

    def result(self, name, **options):
        return self.http.get(f"/v1/results/{name}", params=options).raise_for_status().json()

    def stop(self, how=signal.SIGTERM):
        """Gives the exit status."""
        self.process.send_signal(how)
        return self.process.wait(90)


@contextmanager
def serving(store, *arguments, command="serve", **options):
    """On a free port. The options are those of `Popen`."""
    line = [*COMMAND, command, "--store", store, "--port", 0, *arguments]
    with NamedTemporaryFile() as file:
        process = subprocess.Popen(list(map(str, line)), stderr=file, **options)
        log = Path(file.name)

        def address():
            has_ended, text = process.poll() is not None, log.read_text()
            found = search(r"Serving .* at (http://\S+)", text)
            assert found or not has_ended, text
            return found and found[1]

        try:
            with httpx.Client(base_url=wait_for(address), timeout=90, trust_env=False) as http:
                yield (server := Server(Path(store), process, log, http))
            server.stop()
        finally:
            process.kill()
            process.wait()
