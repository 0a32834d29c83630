"""The place model in a simulation's own process."""

import time
from collections.abc import Iterator

import msgspec

from benchmarks.bench import Bench
from benchmarks.findings import Finding
from benchmarks.workloads import USUAL

PLACES = ["depot:0", "depot:1", "depot:2"]


def lockstep(bench: Bench) -> Iterator[Finding]:
    """One episode as a dict, and then the best of three places."""
    from beliefwax.embedded import PlaceBeliefs

    episodes = [msgspec.json.decode(value) for *_, value in USUAL.records(bench.sized(200_000))]
    beliefs, began = PlaceBeliefs(), time.perf_counter()
    for episode in episodes:
        beliefs.apply(episode)
        beliefs.best(episode["owner_agent_id"], PLACES)
    micros = (time.perf_counter() - began) / len(episodes) * 1e6
    yield Finding("an episode and a `best`", micros, "µs", "at most", 50)
