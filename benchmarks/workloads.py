"""Seeded events. The same workload and count always give the same bytes."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
import numpy as np
import polars as pl

SEED = 7
START_MS = 1_767_225_600_000
CHUNK = 100_000

QUEUE_TAGS = {"queue_served": 0.6, "queue_denied": 0.2, "queue_canceled": 0.1, "queue_fight": 0.1}
CHANNELS = {"DIRECT": 0.5, "OBSERVED": 0.3, "REPORT": 0.08, "RUMOR": 0.1, "PROTOCOL": 0.02}

Record = tuple[str, str, bytes]  # stream, key, value


class Workload(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def partitions(self) -> int: ...

    @property
    def streams(self) -> tuple[str, ...]: ...

    def records(self, count: int) -> Iterable[Record]: ...

    def bad_records(self, count: int) -> int: ...


@dataclass(frozen=True)
class Episodes:
    """Episodes of about 300 bytes. The first visit every belief once; the rest fall at random."""

    name: str
    agents: int = 10_000
    places: int = 10
    partitions: int = 4
    extra_tags: tuple[str, ...] = ()  # each episode carries one of these too
    bad_every: int | None = None
    streams = ("episodes",)

    def records(self, count: int) -> Iterator[Record]:
        for frame in self.frames(count):
            yield from self.as_json(frame)

    def as_json(self, frame: pl.DataFrame) -> Iterator[Record]:
        values = frame.select(pl.struct(pl.all()).struct.json_encode().cast(pl.Binary))
        lines = values.to_series().to_list()
        if self.bad_every:
            spoilt = slice(self.bad_every - 1, None, self.bad_every)
            lines[spoilt] = [_spoil(line, n) for n, line in enumerate(lines[spoilt])]
        return zip(self.streams * len(lines), frame["owner_agent_id"], lines, strict=True)

    def bad_records(self, count: int) -> int:
        return count // self.bad_every if self.bad_every else 0

    def frames(self, count: int) -> Iterator[pl.DataFrame]:
        rng = np.random.default_rng(SEED)
        first_visits = rng.permutation(self.agents * self.places)
        for start in range(0, count, CHUNK):
            index = np.arange(start, min(start + CHUNK, count))
            beliefs = rng.integers(len(first_visits), size=len(index))
            first = first_visits[start : start + len(index)]
            beliefs[: len(first)] = first
            yield self._frame(rng, index, beliefs)

    def _frame(self, rng: np.random.Generator, index: Any, beliefs: Any) -> pl.DataFrame:
        size = len(index)

        def fraction(least: float = 0.0) -> pl.Series:
            return pl.Series(rng.uniform(least, 1, size).round(2))

        def pick(odds: dict[str, float]) -> pl.Series:
            return pl.Series(list(odds)).gather(rng.choice(len(odds), size, p=list(odds.values())))

        tag = pick(QUEUE_TAGS)
        tags = [
            tag,
            pl.when((tag == "queue_fight") & (fraction() < 0.3)).then(pl.lit("guard_brutal")),
        ]
        if self.extra_tags:
            tags.append(pick(dict.fromkeys(self.extra_tags, 1 / len(self.extra_tags))))
        return pl.select(
            episode_id=pl.format("ep:{}", pl.Series(rng.integers(10**17, 10**18, size))),
            owner_agent_id=pl.format("agent:{}", pl.Series(beliefs // self.places)),
            tick=pl.Series(index // 1000),
            ms=pl.Series(START_MS + index * 10),
            location_id=pl.format("depot:{}", pl.Series(beliefs % self.places)),
            channel=pick(CHANNELS),
            verb=tag.str.to_uppercase(),
            emotion=pl.struct(valence=fraction(-1), arousal=fraction(), threat=fraction()),
            # No episode weighs so little that the rules ignore it.
            importance=fraction(0.2),
            reliability=fraction(0.4),
            tags=pl.concat_list(tags).list.drop_nulls(),
            details=pl.struct(wait_ticks=pl.Series(rng.integers(300, size=size))),
        )


def _spoil(line: bytes, number: int) -> bytes:
    return (
        line[:-20],
        line.replace(b'"importance":', b'"importance":7,"was":'),
        line.replace(b'"owner_agent_id"', b'"owner"'),
        line.replace(b'"channel":"', b'"channel":"NO_'),
    )[number % 4]


Event = tuple[str, str, dict[str, Any]]  # stream, key, fields other than id and time


@dataclass(frozen=True)
class Events:
    """A workload for one of the models that take their events one at a time."""

    name: str
    streams: tuple[str, ...]
    story: Callable[[random.Random], Iterator[Event]]
    partitions = 4

    def records(self, count: int) -> Iterator[Record]:
        for n, (stream, key, fields) in zip(range(count), self.story(random.Random(SEED))):  # noqa: B905
            yield (
                stream,
                key,
                msgspec.json.encode({"id": f"e{n}", "ms": START_MS + n * 10} | fields),
            )

    def bad_records(self, count: int) -> int:
        return 0


def _queen(rng: random.Random) -> Iterator[Event]:
    while True:
        for n in rng.sample(range(100_000), 100_000):
            session, engineer = f"session-{n}", f"eng-{n % 50}"
            stream = rng.choice(("answers", "answers", "answers", "vetoes", "merges"))
            fields: dict[str, Any] = {"session": session, "node": f"node-{n % 20}"}
            if stream == "merges":
                fields["commit"] = f"{rng.getrandbits(160):040x}"
            else:
                fields |= {"engineer": engineer, "repo": f"repo-{n % 30}"}
            if stream == "vetoes":
                fields |= {"owner": engineer, "correction": "the old index is still in use"}
            if stream == "answers":
                fields |= {
                    "kind": rng.choice(("external_mutation", "irreversible", "public_api")),
                    "question": "This drops an index in production. Go on?",
                    "answer": rng.choice(("yes", "ok, go ahead", "no, try it on staging first")),
                    "answered_by": engineer,
                }
            yield stream, session, fields


def _scenes(rng: random.Random) -> Iterator[Event]:
    """Ten thousand rooms, each with four people and three containers."""
    inside: set[tuple[str, str]] = set()
    while True:
        room, actor = f"room-{rng.randrange(10_000)}", f"person-{rng.randrange(4)}"
        fields = {"room": room, "actor": actor}
        if (room, actor) in inside and rng.random() < 0.7:
            item, container = f"item-{rng.randrange(20)}", f"box-{rng.randrange(3)}"
            fields |= {"type": "put", "item": item, "container": container}
        else:
            fields["type"] = "leave" if (room, actor) in inside else "enter"
            inside ^= {(room, actor)}
        yield "scenes", room, fields


def _vitals(rng: random.Random) -> Iterator[Event]:
    while True:
        agent, n, draw = f"agent:{rng.randrange(10_000)}", rng.randrange(5), rng.random()
        fields: dict[str, Any]
        if draw < 0.5:
            fields = {"type": "outcome", "capability": f"skill-{n}", "outcome": rng.random() < 0.8}
        elif draw < 0.85:
            fields = {"type": "heartbeat", "module": f"module-{n}", "requests": 100, "errors": n}
            fields |= {"p99_ms": rng.randrange(20, 400), "sla_ms": 250}
            fields["depends_on"] = [f"module-{n - 1}"] if n else []
        elif draw < 0.95:
            budgets = {"tokens": rng.randrange(10_000)}
            fields = {"type": "resources", "budgets": budgets, "nominal": {"tokens": 10_000}}
        else:
            fields = {"type": "trust", "peer": f"agent:{n}", "trust": round(rng.random(), 2)}
        yield "vitals", agent, {"agent": agent} | fields


def _deltas(rng: random.Random) -> Iterator[Event]:
    while True:
        agent, n = f"agent:{rng.randrange(2_000)}", rng.randrange(10)
        belief = {"statement": f"gauge {n} drifts", "conviction": 0.8, "evidence": ["a reading"]}
        delta = {
            "entity": f"pump {rng.randrange(5)}",
            "type": "object",
            "subtype": "machine",
            "summary": {"userIntent": "Check the pump", "spirit": f"Read gauge {n}"},
            "additions": {
                "schema": [{"key": f"gauge_{n}", "type": "number", "description": "In bar"}],
                "attributes": {f"gauge_{n}": rng.randrange(100)},
                "beliefs": [belief],
            },
        }
        yield "deltas", agent, {"agent": agent, "deltas": [delta], "sessionAction": "Read a gauge"}


def million(scale: float) -> Episodes:
    """A million beliefs, or as many as a scaled million episodes can visit."""
    agents = round(100_000 * scale)
    return Episodes(f"agents{agents}", agents=agents)


USUAL = Episodes("usual")
QUEEN = Events("queen", ("answers", "vetoes", "merges"), _queen)
SCENES = Events("scenes", ("scenes",), _scenes)
VITALS = Events("vitals", ("vitals",), _vitals)
DELTAS = Events("deltas", ("deltas",), _deltas)
