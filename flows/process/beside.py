"""A whole run in a child process, as its parent sees it. leader.py is the other end."""

import threading
from collections.abc import Callable
from contextlib import suppress

from beliefwax.flows.process.children import Child
from beliefwax.flows.process.gauges import Gauges
from beliefwax.flows.settings import RunSettings


class FlowProcess:
    """It dies with this process, however that ends."""

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.on_news: Callable[[], None] = lambda: None
        """Called from another thread when more posts are published, and at the end."""
        self._child = Child.start("the flow", "leader")
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def gauges(self) -> Gauges:
        return self._child.gauges

    @property
    def ended(self) -> bool:
        return self._child.ended

    def stop(self) -> None:
        """Wait for its last checkpoint, and raise whatever it failed with."""
        self._child.process.terminate()
        self._listener.join()
        self._child.connection.close()
        if self._child.error is not None:
            raise self._child.error

    def _listen(self) -> None:
        with suppress(OSError):  # its death is noticed below
            self._child.connection.send(self.settings)
        while not self.ended:
            before = self.gauges.posted
            self._child.listen()
            if self.gauges.posted != before or self.ended:
                self.on_news()
