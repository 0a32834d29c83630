"""What typing, keying and checking cost a sender, against confluent-kafka and msgspec alone."""

import time
from collections.abc import Callable, Iterator
from itertools import chain

import msgspec
import polars as pl
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.bench import BELIEFWAX, Bench
from benchmarks.findings import Finding
from benchmarks.measuring import (
    CONTENDER_CORE,
    BenchmarkError,
    Drain,
    Entrant,
    measure,
    pinned,
    race,
)
from benchmarks.peers import ceiling
from benchmarks.workloads import CHUNK, USUAL
from deploy.local.broker import total_offsets

BACKLOG = 200_000

Sender = Callable[[str, int], object]  # sends that many episodes to the topic with that prefix


def typed_producer(bench: Bench) -> Iterator[Finding]:
    """Both sides are handed the same events, ready made."""
    from beliefwax.producer import Episode, Producer

    lines = bench.file(USUAL, 5 * bench.sized(BACKLOG)).read_bytes()
    episodes = msgspec.json.Decoder(Episode).decode_lines(lines)

    def bare(prefix: str, count: int) -> None:
        encode = msgspec.json.Encoder().encode
        records = (("episodes", each.owner_agent_id, encode(each)) for each in episodes[:count])
        bench.send(prefix, records)

    def typed(prefix: str, count: int) -> None:
        with Producer(bench.address, topic_prefix=prefix) as producer:
            for episode in episodes[:count]:
                producer.send(episode)

    yield from _against_bare(bench, bare, typed)


def frames(bench: Bench) -> Iterator[Finding]:
    """Both sides are handed the same Polars frames. The bare one writes each row as JSON."""
    from beliefwax.producer import Producer

    tables = list(USUAL.frames(5 * bench.sized(BACKLOG)))

    def first(count: int) -> Iterator[pl.DataFrame]:
        return (table[: max(0, count - n * CHUNK)] for n, table in enumerate(tables))

    def bare(prefix: str, count: int) -> None:
        bench.send(prefix, chain.from_iterable(map(USUAL.as_json, first(count))))

    def arrow(prefix: str, count: int) -> None:
        with Producer(bench.address, topic_prefix=prefix) as producer:
            for table in first(count):
                producer.send_frame("episodes", table)

    yield from _against_bare(bench, bare, arrow, least=1)


def send(bench: Bench) -> Iterator[Finding]:
    """The bare side decodes each line too, since it needs the key."""
    small = bench.sized(BACKLOG)
    files = {count: bench.file(USUAL, count) for count in (small, 5 * small)}

    def bare(prefix: str, count: int) -> None:
        decode = msgspec.json.Decoder(ceiling.Episode).decode
        with files[count].open("rb") as lines:
            bench.send(prefix, (("episodes", decode(line).owner_agent_id, line) for line in lines))

    def command(prefix: str, count: int) -> None:
        kafka = ("--kafka", bench.address, "--topic-prefix", prefix)
        measure([BELIEFWAX, "send", f"episodes={files[count]}", *kafka])

    yield from _against_bare(bench, bare, command)


def _against_bare(
    bench: Bench, bare: Sender, ours: Sender, least: float = 0.5
) -> Iterator[Finding]:
    def entrant(sender: Sender) -> Entrant:
        def drain(count: int) -> Drain:
            prefix = bench.empty_topics("episodes")
            with pinned(CONTENDER_CORE):
                started = time.monotonic()
                sender(prefix, count)
                seconds = time.monotonic() - started
            if (found := _episodes_in(bench, f"{prefix}episodes")) != count:
                raise BenchmarkError(f"{found:,} of {count:,} episodes arrived")
            return Drain(seconds, peak_mb=0)

        return Entrant(drain, bench.sized(BACKLOG))

    speeds = race({"bare": entrant(bare), "beliefwax": entrant(ours)}, bench.rounds)
    rate = speeds["beliefwax"].rate
    yield Finding("rate", rate, "a second")
    yield Finding(
        "rate against the bare client", rate / speeds["bare"].rate, "times", "at least", least
    )


def _episodes_in(bench: Bench, topic: str) -> int:
    from beliefwax.schemas.frames import MARKER
    from beliefwax.schemas.frames.headers import contents

    left, episodes = total_offsets(bench.address, [topic]), 0
    with Consumer({"bootstrap.servers": bench.address, "group.id": "unused"}) as consumer:
        consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(4)])
        while left and (messages := consumer.consume(min(left, 1000), 30)):
            values = [message.value() or b"" for message in messages]
            if not values[0].startswith(MARKER):  # JSON: a message each
                return left
            left -= len(values)
            episodes += sum(contents(value).rows for value in values)
    return episodes
