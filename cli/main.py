"""The entry point, and the one place where errors become messages."""

import errno
import logging
import os
import sys

from beliefwax.flows.process import stopping
from beliefwax.flows.process.tuning import hide_pandas
from beliefwax.schemas.errors import BeliefwaxError

log = logging.getLogger(__name__)


def main() -> None:
    if sys.argv[1:2] in (["run"], ["serve"]):
        stopping.listen()  # before the slow imports, so that a stop during start-up exits 0 too
    hide_pandas()
    status = _call()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # A failed flow's thread cannot be joined, and must not outlive the store's locks.
        os._exit(status)


def _call() -> int:
    from beliefwax.cli import logs
    from beliefwax.cli.app import app

    logs.configure()
    try:
        app(prog_name="beliefwax")
    except SystemExit as exit_:
        return int(exit_.code or 0)
    except stopping.StoppedEarly:
        log.info("Stopped before the flow began.")
    except BaseException as error:  # a Rust panic is no Exception
        log.error("%s", _describe(error), exc_info=bool(os.environ.get("BELIEFWAX_TRACEBACK")))
        for line in getattr(error, "__notes__", ()) if isinstance(error, BeliefwaxError) else ():
            log.info("%s", line)
        return 1
    return 0


def _describe(error: BaseException) -> str:
    if isinstance(error, BeliefwaxError):
        return str(error)
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"{place}the disk is full; free some space and run again: nothing is lost"
        return f"{place}{error.strerror or error}"
    return f"unexpected {type(error).__name__}: {error}; BELIEFWAX_TRACEBACK=1 shows where"
