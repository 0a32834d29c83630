import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import ledgers
from beliefwax.analytics.results import student
from tests.analytics.visits import RULES, STARS, rated, visit
from tests.model_cases import at
from tests.support import NOON


def overall(store, **options):
    rows = store.query("track-record", dimension="overall", **options)
    return {row["place"]: row for row in rows.to_dicts()}


def test_no_step_is_a_pull_of_zero_unless_a_detail_is_absent(tmp_path):
    tags = {"visit": {"quality": STARS}, "wait": {"speed": -0.6}}
    visits = [visit(1, "inn", 0.9), visit(2, "inn", None), visit(3, "inn", None, tags=["wait"])]
    store = rated(
        tmp_path, visits, places=RULES | {"dimensions": ["quality", "speed"], "tags": tags}
    )
    record = store.query("track-record")
    assert record.columns == ["place", "dimension", "episodes", "agents", "mean", "low", "high"]
    assert record.select("dimension", "episodes", "agents", pl.col("mean").round(9)).rows() == [
        ("overall", 3, 3, 0.125),
        ("quality", 2, 2, 0.45),
        ("speed", 3, 3, -0.2),
    ]


def test_filters_and_groups_pick_the_episodes(tmp_path):
    visits = [visit(n % 2, "abc"[n % 3], n / 20, tick=n, ms=NOON + 1000 * n) for n in range(12)]
    store = rated(tmp_path, visits, query={"groups": {"ab": ["a", "b"]}})
    for options, numbers in (
        ({}, [0, 1, 3, 4, 6, 7, 9, 10]),
        ({"place": "a", "agent": "agent-1"}, [1, 3, 7, 9]),
        ({"as_of_tick": 4}, [0, 1, 3, 4]),
        ({"as_of": at(0)}, [0]),
        ({"since": at(3), "until": at(7)}, [3, 4, 6]),
    ):
        row = overall(store, **options)["ab"]
        assert (row["episodes"], row["agents"]) == (len(numbers), len({n % 2 for n in numbers}))
        assert row["mean"] == pytest.approx(sum(numbers) / 20 / len(numbers))
    assert store.ranking().sort("place")["episodes"].to_list() == [8, 4]


@pytest.mark.parametrize("agents", [2, 5, 40])
@pytest.mark.parametrize("kind", ["opinionated", "rare mishaps"])
def test_intervals_cover_the_true_mean(tmp_path, agents, kind):
    rng, visits = random.Random(agents), []
    for place in range(100):
        for agent in range(agents):
            bias = rng.gauss(0, 0.2)
            for _ in range(rng.choice([1, 1, 3, 15])):
                mishap = 0.02 - (rng.random() < 0.02)
                stars = bias + rng.gauss(0, 0.1) if kind == "opinionated" else mishap
                visits.append(visit(agent, str(place), stars))
    record = rated(tmp_path, visits).query("track-record", dimension="quality")
    assert record.filter(pl.col("low") <= 0, pl.col("high") >= 0).height >= 92
    if agents == 40:
        assert (record["high"] - record["low"]).median() < 0.35


def test_repeats_by_few_agents_are_little_evidence(tmp_path):
    store = rated(
        tmp_path,
        [
            *(visit(n, "crowd", n % 2 - 0.5) for n in range(400)),
            *(visit(n % 4, "four", n % 2 - 0.5) for n in range(400)),
            *(visit(0, "one", n % 2 - 0.5) for n in range(400)),
            *(visit(n % 30, "steady", 0.5) for n in range(400)),
        ],
    )
    record = overall(store)
    assert record["crowd"]["high"] == pytest.approx(1.966 * 0.025, rel=0.02)
    assert record["four"]["high"] > 0.9
    assert (record["one"]["low"], record["one"]["high"]) == (-1, 1)
    assert record["steady"]["low"] == pytest.approx(0.5 - 1.5 * 3 / 30, abs=0.01)
    assert store.ranking().filter(pl.col("consensus").is_null())["place"].to_list() == ["one"]


def test_the_present_is_read_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(ledgers, "_WORTH_SAVING", 1)
    store = rated(tmp_path, [visit(n % 5, "inn", n % 7 / 7) for n in range(60)])
    (file,) = (tmp_path / "tables/belief_updates").iterdir()
    rows, expected = pl.read_parquet(file), store.query("track-record")
    rows[:40].write_parquet(file)
    store.query("track-record")
    # Rows that the cache has read are spoilt, so only the last twenty can come from the ledger.
    rows[:40].with_columns(pl.lit(9.0).alias("pull.quality")).vstack(rows[40:]).write_parquet(file)
    assert_frame_equal(store.query("track-record"), expected)


@pytest.mark.parametrize(
    ("chance", "freedom", "exact"), [(0.05, 4, 2.776), (0.05, 30, 2.042), (0.001, 10, 4.587)]
)
def test_students_t_is_close_and_errs_wide(chance, freedom, exact):
    critical = pl.select(student.critical(chance, pl.lit(freedom))).item()
    assert exact <= critical < 1.03 * exact
    assert student.p_value(critical, freedom) == pytest.approx(chance)
