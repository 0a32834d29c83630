"""Work that the leader does beside the flow, from published rows alone."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from beliefwax.flows.process.gauges import Gauges
from beliefwax.schemas.errors import BeliefwaxError

log = logging.getLogger(__name__)


class Task(Protocol):
    every: float
    """Seconds between polls."""

    def poll(self, gauges: Gauges) -> None:
        """Do what is due, on the task's own thread. A failure is logged, and tried again."""

    def finish(self) -> None:
        """The run has published its last rows. A failure here fails the run."""


@contextmanager
def in_background(tasks: Sequence[Task], latest: Callable[[], Gauges]) -> Iterator[None]:
    over = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(task, latest, over), daemon=True) for task in tasks
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        over.set()
    for thread, task in zip(threads, tasks, strict=True):
        thread.join()
        task.finish()


def _repeat(task: Task, latest: Callable[[], Gauges], over: threading.Event) -> None:
    last_complaint = None
    while not over.wait(task.every):
        try:
            task.poll(latest())
            last_complaint = None
        except Exception as error:
            if str(error) != last_complaint:
                is_bug = not isinstance(error, BeliefwaxError | OSError)
                log.warning("%s. Still trying.", error, exc_info=is_bug)
            last_complaint = str(error)
