"""The entry point of a whole run in a child process, which is how a server runs its flow."""

import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from beliefwax.flows.process.child import connect, fail
from beliefwax.flows.run import run


def main() -> None:
    connection, line = connect()
    os.set_inheritable(connection.fileno(), False)  # or its workers would hide this one's death
    # Ctrl-C reaches the server too, which stops the flow once that has applied the last posts.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        settings = connection.recv()
        threading.Thread(target=_die_with_parent, args=(connection,), daemon=True).start()
        run(settings, line.send)
    except BaseException as error:
        fail(line, error)
    os._exit(0)


def _die_with_parent(connection: Connection) -> None:
    """However the parent ends, the kernel closes its socket."""
    with suppress(EOFError, OSError):
        connection.recv()
    os._exit(1)


if __name__ == "__main__":
    main()
