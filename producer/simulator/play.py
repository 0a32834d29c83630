"""Plays the scripts against a clock: four weeks of the past into files, or the present, live."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import NamedTuple, NoReturn

import msgspec

from beliefwax.connectors.store.durable import replacing
from beliefwax.producer.simulator import deltas, episodes, scenes, sessions, vitals
from beliefwax.producer.simulator.stage import MARK, Fields, Script, Stage
from beliefwax.producer.simulator.story import Story, plant
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError

END_MS = 1_774_828_800_000  # 30 March 2026, a Monday
SPAN_MS = 28 * 24 * 3600 * 1000
LIVE_STORY_SECONDS = 120


def _evenly(stage: Stage, span_ms: int) -> float:
    return span_ms * (1 - (stage.played + stage.rng.random()) / stage.length)


class Part(NamedTuple):
    name: str
    """Seeds the part's own dice, so that a change to one script leaves the others alone."""
    script: Callable[[Stage], Script]
    percent: int
    age_ms: Callable[[Stage, int], float] = _evenly


PARTS = (
    Part("episodes", episodes.episodes, 56),
    Part("answers", sessions.sessions, 14),
    Part("scenes", scenes.scenes, 7),
    Part("deltas", deltas.deltas, 3),
    Part("vitals", vitals.vitals, 20, vitals.age_ms),
)


def simulate(
    folder: Path | str,
    *,
    events: int = 20_000,
    agents: int = 50,
    seed: int = 1,
    on_progress: Callable[[int], object] = lambda written: None,
) -> Story:
    """Write `events` events in all to STREAM.jsonl, the same bytes for the same arguments.

    Files of an earlier simulation are replaced; any other file in the way is refused.
    """
    paths = {stream: Path(folder, f"{stream}.jsonl") for stream in STREAMS}
    for path in paths.values():
        _refuse_foreign(path)
    encode = msgspec.json.Encoder().encode
    with ExitStack() as stack:
        files = {
            stream: stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
            for stream, path in paths.items()
        }
        for written, (stream, event) in enumerate(_past(events, agents, seed)):
            files[stream].write(encode(event) + b"\n")
            if written % 4096 == 0:
                on_progress(written)
    return plant(seed)


def live(*, rate: float, agents: int, seed: int) -> Iterator[tuple[str, Fields]]:
    """Endless events, each dated when it is asked for. The caller keeps the pace.

    Ids differ from those of every earlier call, so a restart adds no duplicates.
    """
    mark = f"{MARK}{time.time_ns() // 1_000_000:x}-"
    stages = _stages(max(100, round(rate * LIVE_STORY_SECONDS)), agents, seed, mark)
    turns = []
    for part, stage in zip(PARTS, stages, strict=True):
        turns += [(stage, part.script(stage))] * part.percent
    Random(seed).shuffle(turns)
    for stage, script in itertools.cycle(turns):
        stage.now = stage.latest = time.time_ns() // 1_000_000
        yield _next(stage, script)


def append_live(folder: Path, *, rate: int, agents: int, seed: int) -> NoReturn:
    """Add `live` events to a simulation's files, for a run that follows them."""
    events, encode = live(rate=rate, agents=agents, seed=seed), msgspec.json.Encoder().encode
    with ExitStack() as stack:
        files = {
            stream: stack.enter_context((folder / f"{stream}.jsonl").open("ab", buffering=0))
            for stream in STREAMS
        }
        while True:
            stream, event = next(events)
            files[stream].write(encode(event) + b"\n")
            time.sleep(1 / rate)


def _past(events: int, agents: int, seed: int) -> Iterator[tuple[str, Fields]]:
    for part, stage in zip(PARTS, _stages(events, agents, seed, MARK), strict=True):
        script, stage.latest = part.script(stage), END_MS
        for _ in range(stage.length):
            stage.now = END_MS - round(part.age_ms(stage, SPAN_MS))
            yield _next(stage, script)


def _stages(events: int, agents: int, seed: int, mark: str) -> list[Stage]:
    lengths = [events * part.percent // 100 for part in PARTS]
    lengths[0] += events - sum(lengths)
    return [
        Stage(plant(seed), Random(f"{seed}:{part.name}"), agents, length, mark)
        for part, length in zip(PARTS, lengths, strict=True)
    ]


def _next(stage: Stage, script: Script) -> tuple[str, Fields]:
    stream, event = next(script)
    stage.played += 1
    return stream, {"ms": stage.now, **event}


def _refuse_foreign(path: Path) -> None:
    if not path.exists():
        return
    mark = f'":"{MARK}'.encode()
    with path.open("rb") as lines:
        if not all(mark in line for line in lines):
            raise BeliefwaxError(
                f"{path}: holds records that the simulator did not write, so nothing was changed; "
                "move it, or simulate into another folder"
            )
