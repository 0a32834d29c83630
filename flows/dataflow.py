"""The one dataflow, which every event takes."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import bytewax.operators as op
from bytewax.dataflow import Dataflow, Stream
from bytewax.inputs import FixedPartitionedSource
from bytewax.outputs import FixedPartitionedSink

from beliefwax.connectors.files.reader import FileReader
from beliefwax.connectors.files.watch import FileWatch
from beliefwax.connectors.kafka.reader import KafkaReader
from beliefwax.connectors.kafka.watch import TopicWatch
from beliefwax.connectors.mapping.step import map_step
from beliefwax.connectors.mapping.topics import MappedTopics
from beliefwax.connectors.posted import PostedReader
from beliefwax.connectors.reader import Reader
from beliefwax.connectors.store import names
from beliefwax.connectors.store.folder import Manifest
from beliefwax.connectors.store.sink import Destination, LedgerWriter, PostsCommitted, WriterState
from beliefwax.flows.process.gauges import Gauges
from beliefwax.flows.settings import Plan, RunSettings
from beliefwax.flows.shard_logic import ShardLogic
from beliefwax.flows.shuffle import Shuffle
from beliefwax.flows.shuffle.parts import in_each_part
from beliefwax.flows.source import Item, PostedPartition, Schedule, SourcePartition
from beliefwax.operators.catalog import build_models
from beliefwax.operators.runtime.decode import DecodeStep
from beliefwax.operators.runtime.forgetting import forget_step
from beliefwax.operators.runtime.model import Model
from beliefwax.operators.runtime.outflow import to_arrow
from beliefwax.operators.runtime.routing import Routed, prepare_step, split_step
from beliefwax.schemas.catalog import MODEL_OF, ledgers
from beliefwax.schemas.messages import Counters, Rows, Signal

T = TypeVar("T")

_SHORT_EPOCH = 0.5  # seconds
_CALLBACKS = ("next_batch", "on_batch", "write_batch", "snapshot")


@dataclass
class Worker:
    """One process's part in a run, and what its flow thread shares with its main thread."""

    settings: RunSettings
    plan: Plan
    manifest: Manifest
    index: int
    watch: TopicWatch | None
    gauges: Gauges = field(default_factory=Gauges)
    connected: bool = False
    stopping: bool = False
    ended: bool = False
    failure: BaseException | None = None
    news: threading.Event = field(default_factory=threading.Event)
    """Wakes the main thread, for what should not wait until its next report."""

    @property
    def processes(self) -> int:
        return max(1, len(self.plan.addresses))

    def owns(self, partition: int) -> bool:
        return partition % self.processes == self.index

    def posts_published(self, position: int) -> None:
        if position != self.gauges.posted:
            self.gauges.posted = position
            self.news.set()

    def reporting(self, function: Callable[..., T]) -> Callable[..., T]:
        """Keep the first error: in a cluster, Bytewax loses it behind a panic of its own."""

        def reported(*arguments: Any) -> T:
            try:
                result = function(*arguments)
            except StopIteration:
                raise
            except Exception as error:
                self.failure = self.failure or error
                raise
            if isinstance(result, SourcePartition | ShardLogic | LedgerWriter):
                for name in filter(partial(hasattr, result), _CALLBACKS):
                    setattr(result, name, self.reporting(getattr(result, name)))
            return result

        return reported


def build_dataflow(worker: Worker) -> Dataflow:
    """source -> map -> decode -> models, by shard -> ledgers.

    Every run builds every step, whatever it reads, so that all state is touched.
    """
    folder, manifest = worker.settings.folder, worker.manifest
    rules = manifest.pinned_rules()
    models = build_models(rules)
    flow = Dataflow(names.FLOW)

    def step(name: str, up: Stream[Any], function: Callable[..., Iterable[Any]]) -> Stream[Any]:
        return op.flat_map_batch(name, up, worker.reporting(lambda items: list(function(items))))

    shuffle = Shuffle(worker.index, worker.processes, manifest.shards, step)
    eraser, renamed = manifest.eraser(), manifest.eraser(manifest.replayed_subjects)

    records = op.input(names.SOURCE_STEP, flow, _Source(worker, models, shuffle))
    mapped = step("map", shuffle.deal(records), in_each_part(map_step))
    events = step("decode", mapped, in_each_part(DecodeStep()))
    wanted = step("forget", events, in_each_part(partial(forget_step, eraser, renamed)))
    prepared = step("prepare", wanted, in_each_part(partial(prepare_step, models, eraser)))
    routed = step("split", shuffle.gather(prepared), partial(split_step, models, manifest.shards))
    # Dead letters, counts and signals pass the models by: a stateless step never holds one back.
    outputs = [step("past_the_models", routed, partial(_bound_for, None))]
    for name, model in models.items():
        batches = step(f"to_{name}", routed, partial(_bound_for, name))
        shard = worker.reporting(partial(ShardLogic, folder, manifest, rules, model))
        outputs.append(op.stateful_batch(name, batches, shard))
    rows = step("to_writers", op.merge("merge", *outputs), partial(_to_writers, worker))
    destination = Destination(
        folder,
        ledgers(rules),
        worker.plan.run,
        worker.gauges.checkpointed,
        eraser,
        worker.plan.file_seconds or math.inf,
        worker.posts_published,
    )
    op.output(names.SINK_STEP, rows, _Sink(worker, destination))
    return flow


def _bound_for(model: str | None, items: list[Routed]) -> Iterable[tuple[str, Any]]:
    return ((key, item) for name, key, item in items if name == model)


def _to_writers(worker: Worker, items: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Rows stay in this process. Counts meet in writer 0, so that one file shows them whole."""
    addressed: list[tuple[str, Any]] = []
    signals, posts, counters = set(), [], Counters()
    for item in to_arrow(item for _, item in items):
        if isinstance(item, Rows):
            addressed.append((names.WRITER_NAMES[worker.index], item))
        elif isinstance(item, Counters):
            counters.add(item)
        elif isinstance(item, Signal):
            signals.add(item)
        elif isinstance(item, PostsCommitted):
            posts.append(item)
    worker.gauges.add(counters)
    worker.gauges.started = True
    if counters.counts or counters.readings:
        addressed.append((names.WRITER_NAMES[0], counters))
    # Only as many writers as there are processes get rows, and so have anything to publish.
    writers = names.WRITER_NAMES[: None if Signal.TOUCH in signals else worker.processes]
    return [(writer, signal) for signal in (*signals, *posts) for writer in writers] + addressed


class _Source(FixedPartitionedSource[Item, Any]):
    def __init__(self, worker: Worker, models: dict[str, Model[Any]], shuffle: Shuffle) -> None:
        self._worker = worker
        settings = worker.settings
        interval = settings.checkpoint_every
        poll_interval = min(0.4, interval / 4)
        serves_alone = settings.takes_posts and worker.processes == 1
        self._schedule = Schedule(
            {stream: models[model].batch_size for stream, model in MODEL_OF.items()},
            lambda: worker.stopping,
            shuffle.is_full,
            poll_interval,
            # A server's short interval is for a trickle. A backlog would be all checkpoints.
            batch_seconds=max(5 * poll_interval, 1.0 if settings.takes_posts else 0),
            may_rest=serves_alone,
            short_epoch=interval if serves_alone and interval <= _SHORT_EPOCH else None,
        )
        self._followed = FileWatch(settings.inputs) if settings.follow else None

    def list_parts(self) -> list[str]:
        """A partition is listed by the worker that is to run it; worker 0 has all but Kafka's."""
        self._worker.connected = True
        listed = self._worker.manifest.source_partitions
        return [name for name in listed if self._worker.owns(names.KAFKA_PARTITIONS.get(name, 0))]

    def build_part(self, step_id: str, for_part: str, resume_state: Any) -> SourcePartition:
        return self._worker.reporting(self._build)(for_part, resume_state)

    def _build(self, name: str, state: Any) -> SourcePartition:
        settings, plan, watch = self._worker.settings, self._worker.plan, self._worker.watch
        if name == names.POSTED:
            posts = PostedReader(settings.inbox, state, follow=settings.takes_posts)
            return PostedPartition(posts, self._schedule)
        reader: Reader | None = None
        if name in names.KAFKA_PARTITIONS and watch is not None:
            stop_at = plan.ends() if watch.subscription.until_caught_up else None
            reader = KafkaReader(names.KAFKA_PARTITIONS[name], watch, stop_at, state)
            reader = MappedTopics(reader, watch.subscription.topics(), settings.map, state)
        elif stream := names.FILE_PARTITIONS.get(name):
            paths = [Path(os.fsdecode(path)) for path in plan.files.get(stream, ())]
            reader = FileReader(
                stream, settings.inputs, paths, state, settings.inbox, self._followed
            )
        elif name == names.REPLAY:
            reader = settings.replayed
        return SourcePartition(reader, state, self._schedule)


class _Sink(FixedPartitionedSink[Any, WriterState]):
    def __init__(self, worker: Worker, destination: Destination) -> None:
        self._worker = worker
        self._destination = destination

    def list_parts(self) -> list[str]:
        return [name for name in names.WRITER_NAMES if self._worker.owns(int(name))]

    def part_fn(self, item_key: str) -> int:
        return int(item_key)

    def build_part(
        self, step_id: str, for_part: str, resume_state: WriterState | None
    ) -> LedgerWriter:
        return self._worker.reporting(LedgerWriter)(self._destination, int(for_part), resume_state)
