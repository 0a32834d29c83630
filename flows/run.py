"""A run from its first lock to its last publish."""

import logging
import threading
import time
from dataclasses import replace
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from beliefwax.connectors.files.inbox import PipeReader
from beliefwax.connectors.kafka.admin import Unreachable
from beliefwax.connectors.kafka.group import Group
from beliefwax.connectors.store import locks, names, post_log
from beliefwax.connectors.store.durable import replacing
from beliefwax.connectors.store.recovery import Committed, read_committed
from beliefwax.flows.background.alerts import Alerts
from beliefwax.flows.background.caching import AggregateCache
from beliefwax.flows.background.tasks import Task, in_background
from beliefwax.flows.preflight import Checked, check_call, open_store, recover
from beliefwax.flows.process import stopping
from beliefwax.flows.process.children import Crashed
from beliefwax.flows.process.gauges import Gauges
from beliefwax.flows.process.supervisor import free_addresses, run_group
from beliefwax.flows.process.worker import TICK, PeerLost, Report, work
from beliefwax.flows.settings import Plan, RunSettings, plan_file, stop_file
from beliefwax.schemas.errors import BeliefwaxError

if TYPE_CHECKING:
    from beliefwax.flows.background.publishing import BeliefPublisher

log = logging.getLogger(__name__)

MAX_RESTARTS = 5
_RECOVERED_AFTER = 60.0  # seconds of running that wipe the count of crashes
_LOCK_TIMEOUT = 2.0  # the workers of a killed run take a moment to notice

_held: list[BinaryIO] = []  # at module level, so that no exception frees them


def run(settings: RunSettings, report: Report) -> int:
    """Run the flow to its end, or until a stop. Gives the number of its first start.

    After an exception the process must end: the flow's thread may be alive, so its locks are kept.
    """
    return _Run(settings, report).to_the_end()


class _Run:
    def __init__(self, settings: RunSettings, report: Report) -> None:
        self._settings = settings
        self._folder = settings.folder
        self._outer_report = report
        self._gauges = Gauges()
        self._restarts = 0
        self._upkeep = threading.Lock()  # a restart and `keep` both rewrite the manifest

    def to_the_end(self) -> int:
        settings = self._settings
        if settings.metrics_address is not None:
            from beliefwax.flows.process.metrics import serve

            serve(settings.metrics_address, lambda: self._gauges, settings.checkpoint_every)
        first_run = self._lead() if settings.process_id == 0 else self._follow()
        while _held:
            _held.pop().close()
        return first_run

    def _report(self, gauges: Gauges) -> None:
        self._gauges = replace(gauges, restarts=self._restarts)
        self._outer_report(self._gauges)

    def _lead(self) -> int:
        settings = self._settings
        checked = check_call(settings)
        publisher = self._publisher()  # it may refuse, so it comes before any change
        _held.append(locks.acquire_leader(self._folder, _LOCK_TIMEOUT))
        locks.wait_for_writers(self._folder, _LOCK_TIMEOUT)
        plan = _prepare(settings, checked)
        self._drop_read_posts()
        tasks = self._tasks(plan, publisher)
        if topics := sorted({topic for topic, _ in plan.ends()}):
            log.info("Reading the topics %s", ", ".join(topics))
        stop_file(self._folder).unlink(missing_ok=True)
        if settings.addresses:
            with replacing(plan_file(self._folder)) as scratch:
                scratch.write_bytes(msgspec.json.encode(plan))
        else:
            plan_file(self._folder).unlink(missing_ok=True)
        _held.append(locks.acquire(self._folder, "running", _LOCK_TIMEOUT))

        with in_background(tasks, lambda: self._gauges):
            if settings.processes > 1:
                self._supervise(plan)
            else:
                work(settings, plan, 0, self._report)
            locks.wait_for_workers(self._folder, settings.peer_timeout)
            committed = read_committed(settings.state)
            recover(self._folder, committed)
        stop_file(self._folder).unlink(missing_ok=True)
        self._drop_read_posts()
        self._commit_to_group(committed)
        return plan.run

    def _drop_read_posts(self) -> None:
        """A live server does that itself, since it may be appending to the last segment."""
        settings = self._settings
        if post_log.segments(settings.inbox) and not locks.is_held(self._folder, locks.SERVER):
            position = read_committed(settings.state).sources.get(names.POSTED)
            post_log.drop_read(settings.inbox, position or 0)

    def _publisher(self) -> "BeliefPublisher | None":
        settings = self._settings
        if not settings.publish or settings.subscription is None:
            return None
        from beliefwax.flows.background.publishing import BeliefPublisher  # loads Polars

        kafka = settings.subscription.kafka
        return BeliefPublisher(self._folder, kafka, create=settings.create_topics)

    def _tasks(self, plan: Plan, publisher: "BeliefPublisher | None") -> list[Task]:
        settings, subscription = self._settings, self._settings.subscription
        tasks: list[Task] = [PipeReader(settings.inbox, settings.inputs, plan.run)]
        follows_topics = bool(subscription and not subscription.until_caught_up)
        is_endless = settings.follow or settings.takes_posts or follows_topics
        if is_endless:
            send = publisher.send_alerts if publisher else None
            tasks.append(
                Alerts(self._folder, send, from_files=settings.follow or not follows_topics)
            )
        if settings.export_to is not None:
            from beliefwax.flows.background.exporting import LakeExport  # needs its extra

            tasks.append(LakeExport(self._folder, settings.export_to, settings.checkpoint_every))
        if publisher:
            tasks.append(publisher)
        if settings.keep is not None:
            from beliefwax.flows.upkeep.retention import Retention  # loads Polars

            tasks.append(Retention(self._folder, settings.keep, self._upkeep))
        return [
            *tasks,
            AggregateCache(self._folder, is_endless=is_endless),
        ]

    def _supervise(self, first: Plan) -> None:
        """Restart the whole group after a crash: one dead process ends every other."""
        plan: Plan | None = first
        crashes: list[BeliefwaxError] = []
        while True:
            began = time.monotonic()
            try:
                with self._upkeep:
                    plan = plan or _prepare(replace(self._settings, fresh=False), Checked())
                return run_group(self._settings, plan, self._report)
            except (Crashed, Unreachable) as crash:
                recovered = time.monotonic() - began > _RECOVERED_AFTER
                crashes, plan = [crash] if recovered else [*crashes, crash], None
            if len(crashes) > MAX_RESTARTS or stopping.requested():
                raise Crashed(f"{crashes[0]}; gave up after {len(crashes) - 1} restarts")
            pause = 0.5 * 2 ** (len(crashes) - 1)
            log.error("%s; restarting every worker in %g s", crashes[-1], pause)
            self._restarts += 1
            self._report(replace(self._gauges, started=False))
            resume_at = time.monotonic() + pause
            while time.monotonic() < resume_at and not stopping.requested():
                time.sleep(TICK)

    def _commit_to_group(self, committed: Committed) -> None:
        subscription = self._settings.subscription
        if subscription is not None and self._gauges.broker_reachable:
            topics = subscription.topics()
            offsets = {at: n for at, n in committed.kafka().offsets.items() if at[0] in topics}
            group = Group(subscription)
            group.show(offsets)
            group.close()

    def _follow(self) -> int:
        plan = self._await_plan()
        if len(plan.addresses) != len(self._settings.addresses):
            raise BeliefwaxError(
                f"process 0 runs with {len(plan.addresses)} addresses, and this one with "
                f"{len(self._settings.addresses)}; give every process the same --addresses"
            )
        if plan.maps != self._settings.maps:
            raise BeliefwaxError("process 0 has another map; give every process the same --map")
        plan = msgspec.structs.replace(plan, addresses=self._settings.addresses)
        work(self._settings, plan, self._settings.process_id, self._report)
        return plan.run

    def _await_plan(self) -> Plan:
        """Hold this worker's lock only under a live leader: a new one waits for it to be free."""
        folder, deadline = self._folder, time.monotonic() + self._settings.peer_timeout
        while not stopping.requested():
            if locks.is_running(folder):
                lock = locks.acquire_worker(folder, self._settings.process_id, _LOCK_TIMEOUT)
                if locks.is_running(folder):
                    _held.append(lock)
                    if not plan_file(folder).exists():
                        raise BeliefwaxError(
                            f"{folder.path}: another run is writing to this store, and it is no "
                            "cluster of hosts; stop that run, or use another --store"
                        )
                    return msgspec.json.decode(plan_file(folder).read_bytes(), type=Plan)
                lock.close()
            if time.monotonic() > deadline:
                raise PeerLost(
                    f"process 0 did not open {folder.path} within {self._settings.peer_timeout:g} "
                    "s; start it, and check that every host shares this folder"
                )
            time.sleep(TICK)
        raise stopping.StoppedEarly


def _prepare(settings: RunSettings, checked: Checked) -> Plan:
    if stopping.requested():
        raise stopping.StoppedEarly
    plan = open_store(settings, checked)
    if settings.processes == 1:
        return plan
    return msgspec.structs.replace(plan, addresses=free_addresses(settings.processes))
