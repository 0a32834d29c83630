"""The entry point of a supervised worker. It speaks to its supervisor over one socket."""

import logging
import os
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from beliefwax.connectors.store import locks
from beliefwax.flows.process import stopping
from beliefwax.flows.process.tuning import hide_pandas
from beliefwax.flows.process.worker import work
from beliefwax.schemas.errors import BeliefwaxError


class Line(logging.Handler):
    """Sends gauges, log records and the final error. Ends the process when nobody listens."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        try:
            with self._sending:
                self._connection.send(message)
        except OSError:
            os._exit(1)

    def emit(self, record: logging.LogRecord) -> None:
        fields = {"name": record.name, "levelno": record.levelno, "levelname": record.levelname}
        self.send(logging.makeLogRecord(fields | {"msg": record.getMessage()}))


def connect() -> tuple[Connection, Line]:
    """To the parent, as `Child.start` has arranged."""
    stopping.listen()
    hide_pandas()
    connection = Connection(int(sys.argv[1]))
    line = Line(connection)
    logging.basicConfig(level=logging.INFO, handlers=[line])
    line.send("ready")
    return connection, line


def main() -> None:
    connection, line = connect()
    try:
        settings, plan, index = connection.recv()
        with locks.acquire_worker(settings.folder, index, timeout=5):
            line.send("locked")  # a worker whose supervisor died meanwhile ends here
            try:
                work(settings, plan, index, line.send)
            except BaseException as error:
                fail(line, error)
    except (EOFError, OSError, BeliefwaxError) as error:
        fail(line, error)
    os._exit(0)


def fail(line: Line, error: BaseException) -> None:
    """End at once, with the lock still held, since the flow's thread may be writing."""
    if not isinstance(error, BeliefwaxError | OSError | stopping.StoppedEarly):
        error = RuntimeError("".join(traceback.format_exception(error)))
    with suppress(Exception):
        line.send(error)
    os._exit(1)


if __name__ == "__main__":
    main()
