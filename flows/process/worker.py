"""One process of a run. Bytewax gets a thread; the main thread keeps watch over it.

Bytewax waits for a missing or frozen peer for ever, and cannot be interrupted. After any
exception from here its thread may still be alive, so the process must end.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from bytewax._bytewax import cli_main
from bytewax.recovery import RecoveryConfig

from beliefwax.connectors.kafka.watch import TopicWatch
from beliefwax.connectors.store import locks
from beliefwax.connectors.store.recovery import is_disk_full
from beliefwax.flows.dataflow import Worker, build_dataflow
from beliefwax.flows.process import stopping
from beliefwax.flows.process.gauges import Gauges
from beliefwax.flows.process.native_output import NativeOutput, divert
from beliefwax.flows.process.tuning import release_memory, tune_process
from beliefwax.flows.settings import Plan, RunSettings, stop_file
from beliefwax.schemas.errors import BeliefwaxError

Report = Callable[[Gauges], None]

TICK = 0.1
_LAST_CALL = 2.0  # seconds that a stop waits for peers which have not yet connected


class PeerLost(BeliefwaxError):
    """Another process of the run died or went silent. The cause is with that process."""


def work(settings: RunSettings, plan: Plan, index: int, report: Report) -> None:
    """Run this process's part of the flow to its end. The caller holds the worker's lock."""
    manifest = settings.folder.manifest()
    if manifest is None:
        raise BeliefwaxError(f"{settings.folder.manifest_file} was deleted as the run began")
    watch = TopicWatch(settings.subscription) if settings.subscription else None
    worker = Worker(settings, plan, manifest, index, watch, Gauges(file_bytes=plan.file_bytes))
    tune_process()
    thread = threading.Thread(target=_run_flow, args=(worker, divert()), daemon=True)
    thread.start()
    deadlines = _Deadlines(worker)
    while not worker.ended and worker.failure is None:
        deadlines.check()
        worker.news.wait(TICK)
        worker.news.clear()
        if watch is not None:
            worker.gauges.broker_errors = watch.errors
            worker.gauges.broker_reachable = watch.reachable
            worker.gauges.registry_reachable = watch.registry is None or watch.registry.reachable
        report(worker.gauges.copy())
    if worker.failure is not None:
        raise worker.failure
    thread.join()
    report(worker.gauges.copy())
    if watch is not None:
        watch.close()
    release_memory()


def _run_flow(worker: Worker, output: NativeOutput) -> None:
    settings, addresses = worker.settings, list(worker.plan.addresses)
    # Only the leader's disk holds a recovery partition; the others name a folder that has none.
    state = settings.state if worker.index == 0 else settings.folder.locks
    try:
        cli_main(
            build_dataflow(worker),
            process_id=worker.index if len(addresses) > 1 else None,
            addresses=addresses if len(addresses) > 1 else None,
            epoch_interval=timedelta(seconds=settings.checkpoint_every),
            recovery_config=RecoveryConfig(state),
        )
    except BaseException as error:  # a Rust panic is no Exception
        worker.failure = worker.failure or _explain(worker, error, output.first_panic())
    finally:
        worker.ended = True
        worker.news.set()


def _explain(worker: Worker, error: BaseException, panic: str | None) -> BaseException:
    text = f"{panic or ''} {error} {error.__cause__ or ''}"
    # In a cluster SQLite's own words are lost too, so ask the disk.
    if "DiskFull" in text or (worker.index == 0 and is_disk_full(worker.settings.state)):
        return BeliefwaxError(
            f"{worker.settings.state}: the disk is full, so the recovery state cannot be written; "
            "free some space and run again: nothing is lost"
        )
    if len(worker.plan.addresses) > 1 and "communication pipeline" in text:
        return PeerLost(
            f"cannot listen on {worker.plan.addresses[worker.index]} or reach the other "
            f"processes: {error.__cause__ or error}; check --addresses and --process-id"
        )
    if len(worker.plan.addresses) > 1 and ("thread panic" in text or "communication" in text):
        return PeerLost("another process of this run died; see its log, and start them all again")
    return error


class _Deadlines:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._began = time.monotonic()
        self._stop_began = self._began

    def check(self) -> None:
        worker, folder, now = self._worker, self._worker.settings.folder, time.monotonic()
        timeout = worker.settings.peer_timeout
        if not worker.stopping and (stopping.requested() or stop_file(folder).exists()):
            worker.stopping, self._stop_began = True, now
            with suppress(OSError):  # a full disk must not keep this process from stopping
                stop_file(folder).touch()
        if worker.stopping and not worker.connected and now > self._stop_began + _LAST_CALL:
            raise stopping.StoppedEarly
        if len(worker.plan.addresses) < 2:
            return
        if not locks.is_running(folder):
            raise PeerLost("the leader of this run is gone; start every process again")
        if not worker.connected and now > self._began + timeout:
            raise PeerLost(
                f"not every process of {', '.join(worker.plan.addresses)} connected within "
                f"{timeout:g} s; start each with the same --addresses and its own --process-id"
            )
        if worker.stopping and now > self._stop_began + timeout:
            raise PeerLost(
                f"another process did not finish its checkpoint within {timeout:g} s of the "
                "stop; the next run continues from the one before, and loses nothing"
            )
