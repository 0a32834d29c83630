"""Progress of long work: a live line on a terminal, plain log lines elsewhere."""

import logging
import os
import sys
import time
from collections import deque

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bars

from beliefwax.schemas.wording import counted

log = logging.getLogger(__name__)

_DRAW_EVERY = 0.25
_LOG_EVERY = 10.0


class Progress:
    """Call `show` as often as you like, inside a `with` block."""

    def __init__(self, verb: str, *, live: bool = True) -> None:
        self._verb = verb
        self._recent = deque([(time.monotonic(), 0)], maxlen=20)
        self._logged = (time.monotonic(), 0)
        self._bars: Bars | None = None
        if live and sys.stderr.isatty():
            # Its own descriptor, since a flow diverts the standard one.
            terminal = os.fdopen(os.dup(sys.stderr.fileno()), "w", encoding=sys.stderr.encoding)
            self._bars = Bars(
                SpinnerColumn(),
                BarColumn(bar_width=20),
                TaskProgressColumn(),
                TextColumn("{task.description}"),
                console=Console(file=terminal),
                transient=True,
                auto_refresh=False,
                redirect_stdout=False,
            )
            self._task = self._bars.add_task("starting", total=None)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars is not None:
            self._bars.stop()

    def show(self, records: int, fraction: float | None = None, lag: int | None = None) -> None:
        now = time.monotonic()
        if now - self._recent[-1][0] < _DRAW_EVERY:
            return
        self._recent.append((now, records))
        then, earlier = self._recent[0]
        rate = max(0, records - earlier) / (now - then)
        text = f"{self._verb} {counted(records, 'record')}, {rate:,.0f}/s"
        text += "" if lag is None else f", lag {lag:,}"
        if self._bars is not None:
            self._bars.start()
            total = None if fraction is None else 1
            self._bars.update(self._task, description=text, completed=fraction or 0, total=total)
            self._bars.refresh()
        elif now - self._logged[0] >= _LOG_EVERY and records != self._logged[1]:
            self._logged = (now, records)
            log.info("%s%s", text, "" if fraction is None else f", {int(fraction * 100)}% done")
