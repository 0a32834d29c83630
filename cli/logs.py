"""Everything that is not data goes to stderr, as plain lines or JSON."""

import json
import logging
import sys
from datetime import UTC, datetime

from beliefwax.schemas.wording import printable


class _Stderr(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        level, message = record.levelname.lower(), record.getMessage()
        trace = logging.Formatter().formatException(record.exc_info) if record.exc_info else None
        if self.as_json:
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            fields = {"time": time, "level": level, "message": message}
            fields |= getattr(record, "fields", {}) | ({"traceback": trace} if trace else {})
            line = json.dumps(fields)
        else:
            line = printable(message if level == "info" else f"{level}: {message}")
            line = f"{trace}\n{line}" if trace else line
        try:
            sys.stderr.write(line + "\n")  # looked up each time: the progress display replaces it
        except OSError:
            self.handleError(record)


def configure(*, as_json: bool = False) -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_Stderr(as_json)], force=True)
    logging.getLogger("beliefwax").setLevel(logging.INFO)
