"""Where the server that writes a store can be reached. It imports nothing slow."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from beliefwax.connectors.store import locks
from beliefwax.connectors.store.durable import replacing
from beliefwax.connectors.store.folder import StoreFolder

_FILE = "server.url"


def server_url(folder: StoreFolder) -> str | None:
    """None unless a server is alive and takes posts."""
    with suppress(FileNotFoundError):
        if locks.is_held(folder, "address"):
            return (folder.locks / _FILE).read_text()
    return None


@contextmanager
def announced(folder: StoreFolder, url: str) -> Iterator[None]:
    """The lock comes last, so that it never vouches for the address that a dead server left."""
    with replacing(folder.locks / _FILE) as scratch:
        scratch.write_text(url)
    with locks.acquire(folder, "address", timeout=2.0):
        yield
