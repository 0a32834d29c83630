"""The beliefs that every contender must end with, worked out from the workload in closed form."""

from functools import cache

import polars as pl
from polars.testing import assert_frame_equal

from benchmarks.measuring import BenchmarkError
from benchmarks.peers.job import ALPHA, CHANNELS, KEEP
from benchmarks.workloads import Episodes

KEY = ["agent", "place"]


@cache
def expected_beliefs(workload: Episodes, count: int) -> pl.DataFrame:
    steps = pl.concat(_steps(frame) for frame in workload.frames(count))
    taken = pl.exclude(KEY).drop_nulls()
    steps_since = taken.cum_count(reverse=True) - 1
    scores = (taken * ALPHA * pl.lit(KEEP).pow(steps_since)).sum()
    return steps.group_by(KEY).agg(scores, episodes=pl.len()).sort(KEY)


def check_beliefs(contender: str, found: pl.DataFrame, expected: pl.DataFrame) -> None:
    found = found.select(pl.col(name).cast(kind) for name, kind in expected.schema.items())
    try:
        assert_frame_equal(found.sort(KEY), expected, rel_tol=0, abs_tol=1e-12)
    except AssertionError as error:
        raise BenchmarkError(f"{contender} ended with the wrong beliefs: {error}") from None


def _steps(episodes: pl.DataFrame) -> pl.DataFrame:
    """What each episode pulls each score toward, or null where it takes no step."""
    tags, channel, emotion = pl.col("tags"), pl.col("channel"), pl.col("emotion").struct
    wait, threat = pl.col("details").struct["wait_ticks"], emotion["threat"]
    weight = (
        pl.col("importance")
        * pl.col("reliability")
        * channel.replace_strict(CHANNELS)
        * (0.5 + 0.5 * emotion["arousal"])
        * pl.when(channel == "DIRECT").then(1.0).otherwise(0.5)
    )
    promptness = pl.when(wait <= 50).then(0.2).when(wait <= 200).then(0.1).otherwise(0.05)

    def impact(**by_tag: float | pl.Expr) -> pl.Expr:
        """The workload gives no episode two tags that move the same score."""
        options = (pl.when(tags.list.contains(tag)).then(size) for tag, size in by_tag.items())
        return pl.coalesce(options) * weight

    return episodes.select(
        agent="owner_agent_id",
        place="location_id",
        fairness=impact(
            queue_served=0.2, queue_denied=-0.4, queue_canceled=-0.1, guard_brutal=-0.1
        ),
        efficiency=impact(queue_served=promptness, queue_canceled=-0.3),
        safety=impact(queue_denied=pl.when(threat > 0).then(-0.1 * threat), queue_fight=-0.6),
        congestion=impact(queue_fight=0.1),
        reliability=impact(queue_served=0.1, queue_denied=-0.4, queue_canceled=-0.3),
    )
