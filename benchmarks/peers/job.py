"""The job as the Python peers share it: the default place rules, and a Parquet file of updates."""

import gc
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

CHECKPOINT_SECONDS = 5
# librdkafka's default idles for a second whenever its queue is full.
CONSUMER_SETTINGS = {"fetch.queue.backoff.ms": "10"}

CHANNELS = {"DIRECT": 1.0, "OBSERVED": 0.75, "REPORT": 0.6, "RUMOR": 0.4, "PROTOCOL": 0.5}
ALPHA = 0.1
KEEP = 1 - ALPHA

# Five scores, then the number of episodes.
Belief = tuple[float, float, float, float, float, int]
Row = tuple[str, str, str, int, int, float, float, float, float, float, int]
NO_BELIEF: Belief = (0.0, 0.0, 0.0, 0.0, 0.0, 0)
COLUMNS = (
    *("episode_id", "agent", "place", "ms", "tick"),
    *("fairness", "efficiency", "safety", "congestion", "reliability", "episodes"),
)


def update(belief: Belief, episode: dict[str, Any]) -> Belief:
    fairness, efficiency, safety, congestion, reliability, episodes = belief
    tags, channel, emotion = episode["tags"], episode["channel"], episode["emotion"]
    weight = episode["importance"] * episode["reliability"] * CHANNELS[channel]
    step = ALPHA * weight * (0.5 + 0.5 * emotion["arousal"]) * (1 if channel == "DIRECT" else 0.5)
    if "queue_served" in tags:
        wait = episode["details"]["wait_ticks"]
        fairness = fairness * KEEP + 0.2 * step
        efficiency = (
            efficiency * KEEP + (0.2 if wait <= 50 else 0.1 if wait <= 200 else 0.05) * step
        )
        reliability = reliability * KEEP + 0.1 * step
    if "queue_denied" in tags:
        fairness = fairness * KEEP - 0.4 * step
        reliability = reliability * KEEP - 0.4 * step
        if threat := emotion["threat"]:
            safety = safety * KEEP - 0.1 * threat * step
    if "queue_canceled" in tags:
        efficiency = efficiency * KEEP - 0.3 * step
        reliability = reliability * KEEP - 0.3 * step
        fairness = fairness * KEEP - 0.1 * step
    if "queue_fight" in tags:
        safety = safety * KEEP - 0.6 * step
        congestion = congestion * KEEP + 0.1 * step
        if "guard_brutal" in tags:
            fairness = fairness * KEEP - 0.1 * step
    return fairness, efficiency, safety, congestion, reliability, episodes + 1


def row(episode: dict[str, Any], belief: Belief) -> Row:
    agent, place = episode["owner_agent_id"], episode["location_id"]
    return (episode["episode_id"], agent, place, episode["ms"], episode["tick"], *belief)


def write_rows(rows: list[Row], folder: Path) -> None:
    if rows:
        table = pa.table([pa.array(column) for column in zip(*rows, strict=True)], names=COLUMNS)
        file = folder / f"part-{len(list(folder.iterdir()))}.parquet"
        pq.write_table(table, file, use_dictionary=["agent", "place"])


def calm_the_collector() -> None:
    """At its default thresholds the garbage collector takes a good part of a per-event job."""
    gc.freeze()
    gc.set_threshold(200_000, 50, 100)
