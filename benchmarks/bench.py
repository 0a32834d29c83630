"""What every measurement shares: the broker, its backlogs, scratch space and the product's CLI."""

import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from benchmarks.measuring import (
    CONTENDER_CORE,
    BenchmarkError,
    Command,
    Drain,
    Entrant,
    Speed,
    measure,
    say,
)
from benchmarks.workloads import CHUNK, Record, Workload
from deploy.local.broker import create_topic, total_offsets

CACHE = Path(__file__).parent.parent / ".cache" / "benchmarks"
BELIEFWAX = Path(sys.executable).with_name("beliefwax")


@dataclass
class Bench:
    address: str
    scratch: Path
    rounds: int
    scale: float = 1.0
    speeds: dict[str, Speed] = field(default_factory=dict)  # measured so far, to compare with

    def sized(self, count: int) -> int:
        return round(count * self.scale)

    def folder(self, name: str) -> Path:
        """An empty folder, in place of the last one of that name."""
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        (self.scratch / name).mkdir()
        return self.scratch / name

    def file(self, workload: Workload, count: int) -> Path:
        path = self.scratch / f"{workload.name}-{count}.jsonl"
        if not path.exists():
            with path.open("wb") as file:
                file.writelines(value + b"\n" for _, _, value in workload.records(count))
        return path

    def backlog(self, workload: Workload, count: int) -> str:
        """The prefix of topics that hold `count` events, filled now unless they were kept."""
        prefix = f"{workload.name}-{count}."
        topics = [prefix + stream for stream in workload.streams]
        if total_offsets(self.address, topics) != count:
            say(f"filling {', '.join(topics)}")
            self.delete_topics(prefix)
            for topic in topics:
                create_topic(self.address, topic, workload.partitions)
            self.send(prefix, workload.records(count))
            if (found := total_offsets(self.address, topics)) != count:
                raise BenchmarkError(f"{prefix}* took {found:,} of {count:,} events")
        return prefix

    def empty_topics(self, *streams: str) -> str:
        prefix = f"scratch-{uuid.uuid4().hex[:8]}."
        for stream in streams:
            create_topic(self.address, prefix + stream, 4)
        return prefix

    def delete_topics(self, containing: str) -> None:
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 3})
        if topics := [name for name in admin.list_topics().topics if containing in name]:
            for deletion in admin.delete_topics(topics).values():
                deletion.result()

    def producer(self) -> Producer:
        return Producer(
            {
                "bootstrap.servers": self.address,
                "enable.idempotence": True,
                "partitioner": "murmur2_random",
                "compression.type": "lz4",
                "linger.ms": 20,
                "log_level": 3,  # a new broker's retries are not news
                "queue.buffering.max.messages": 2 * CHUNK,
            }
        )

    def send(self, prefix: str, records: Iterable[Record]) -> None:
        producer = self.producer()
        for n, (stream, key, value) in enumerate(records, 1):
            producer.produce(prefix + stream, value, key)
            if n % CHUNK == 0:
                producer.flush()
        producer.flush()

    def run_command(self, prefix: str, store: Path, *flags: str | Path) -> Command:
        kafka = ("--kafka", self.address, "--topic-prefix", prefix)
        return [BELIEFWAX, "run", *kafka, "--store", store, *flags]

    def drain(
        self, workload: Workload, count: int, *flags: str | Path, core: int | None = CONTENDER_CORE
    ) -> Drain:
        """Has beliefwax read a backlog into a new `store`, and checks that it read it all."""
        prefix = self.backlog(workload, count)
        store = self.folder("store")
        drain = measure(self.run_command(prefix, store, "--until-caught-up", *flags), core)
        check_counts(store, count, workload.bad_records(count))
        return drain

    def entrant(
        self, workload: Workload, small: int, *flags: str | Path, core: int | None = CONTENDER_CORE
    ) -> Entrant:
        return Entrant(lambda n: self.drain(workload, n, *flags, core=core), self.sized(small))

    @property
    def store(self) -> Path:
        """The store of the latest `drain`."""
        return self.scratch / "store"


def output_of(command: Command) -> bytes:
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace")[-4000:]
        raise BenchmarkError(f"failed: {' '.join(map(str, command))}\n{output}")
    return done.stdout


def counts(store: Path) -> dict[str, int]:
    lines = output_of([BELIEFWAX, "status", "--format", "jsonl", "--store", store])
    streams = msgspec.json.Decoder().decode_lines(lines)
    names = ("read", "duplicates", "dead_letters")
    return {name: sum(stream[name] for stream in streams) for name in names}


def check_counts(store: Path, read: int, bad: int = 0) -> None:
    """A run that skips or refuses its events would look fast."""
    expected = {"read": read, "duplicates": 0, "dead_letters": bad}
    if (found := counts(store)) != expected:
        raise BenchmarkError(f"beliefwax counted {found}, where the workload has {expected}")
