"""A group of local worker processes, which live and die together."""

import math
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait

from beliefwax.flows.process import stopping
from beliefwax.flows.process.children import Child, Crashed
from beliefwax.flows.process.gauges import summed
from beliefwax.flows.process.worker import TICK, PeerLost, Report
from beliefwax.flows.settings import Plan, RunSettings, stop_file

_LAST_WORDS = 2.0  # seconds in which the others may say why they ended
# A batch is copied many times between processes. So keep freed memory, or each copy faults it in.
_GLIBC = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
}


def free_addresses(count: int) -> tuple[str, ...]:
    """On loopback only: these ports unpickle whatever they receive."""
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return tuple(f"127.0.0.1:{server.getsockname()[1]}" for server in servers)


def run_group(settings: RunSettings, plan: Plan, report: Report) -> None:
    """Run the workers to their end, or raise the first real error once all are dead."""
    children: list[Child] = []
    try:
        for index in range(settings.processes):
            children.append(Child.start(f"worker {index}", "child", **_GLIBC))
        _listen_until(children, settings, report, lambda: all(child.ready for child in children))
        for index, child in enumerate(children):
            with suppress(OSError):  # its death is noticed below
                child.connection.send((settings, plan, index))
            time.sleep(0.05)  # a worker that dials before its elder listens waits a whole second
        _listen_until(children, settings, report, lambda: all(child.ended for child in children))
    finally:
        for child in children:
            child.kill()


def _listen_until(
    children: list[Child], settings: RunSettings, report: Report, finished: Callable[[], bool]
) -> None:
    give_up_at = math.inf
    while not finished() and time.monotonic() < give_up_at:
        alive = {child.connection: child for child in children if not child.ended}
        heard = wait(list(alive), TICK)
        for connection, child in alive.items():
            if connection in heard:
                child.listen()
            elif time.monotonic() > child.heard_at + settings.peer_timeout:
                child.error = child.error or Crashed(f"{child.name} froze")
        if stopping.requested():
            with suppress(OSError):
                stop_file(settings.folder).touch()
        report(summed([child.gauges for child in children]))
        if any(child.error for child in children):
            give_up_at = min(give_up_at, time.monotonic() + _LAST_WORDS)
    if errors := [child.error for child in children if child.error]:
        # A lost peer only echoes a crash, and a crash says less than an error with a cause.
        first = min(errors, key=lambda e: (isinstance(e, PeerLost), isinstance(e, Crashed)))
        raise Crashed(str(first)) if isinstance(first, PeerLost) else first
