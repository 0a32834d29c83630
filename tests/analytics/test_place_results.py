import random
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from beliefwax.analytics import BeliefwaxError
from beliefwax.analytics.catalog import RESULTS
from beliefwax.analytics.results import trends
from beliefwax.schemas.rules import rules_from
from tests.model_cases import at, run, stored
from tests.operators.test_places import TAGS, episodes
from tests.support import NOON, Operator, episode

RULES = {
    # These names are also words that the jobs could be tempted to use.
    "places": {"dimensions": ["value", "order", "period"], "initial": {"inn": {"safety": 0.5}}},
    "query": {"groups": {"yard": ["depot", "gate"]}},
}
HOURS = 5  # in a tick


def timed(event, tick):
    return event | {"tick": tick, "ms": NOON + tick * HOURS * 3_600_000}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    rng = random.Random(1)
    events = [
        timed(episode(n, tags=[rng.choice(TAGS[:4])]), n // 6 - rng.choice([0, 0, 0, 4]))
        | {
            "owner_agent_id": rng.choice("abcde"),
            "location_id": rng.choice(["depot", "gate", "hall"]),
        }
        for n in range(90)
    ]
    return run(tmp_path_factory.mktemp("store"), "episodes", events, **RULES)


@settings(max_examples=12)
@given(st.lists(episodes, min_size=6, max_size=30), st.integers(0, 29))
def test_as_of_equals_a_fresh_run_over_that_prefix(tmp_path_factory, events, cut):
    log, cut = [timed(event, n // 2) for n, event in enumerate(events)], cut % len(events) // 2
    whole, prefix = (
        stored(tmp_path_factory.mktemp("store"), Operator(rules_from(RULES)).feed("episodes", part))
        for part in (log, log[: 2 * cut + 2])
    )
    for name in (name for name, result in RESULTS.items() if "as_of_tick" in result.options):
        assert_frame_equal(whole.query(name, as_of_tick=cut), prefix.query(name))
    assert_frame_equal(whole.beliefs(as_of=at(cut * HOURS * 3600)), prefix.beliefs())


def test_places_describes_each_agents_mean_over_the_group(store):
    scores = (
        store.beliefs(place="yard").group_by("agent").agg(pl.col("efficiency").mean())["efficiency"]
    ).to_numpy()
    row = store.places(place="gate", dimension="efficiency").row(0, named=True)
    assert (row["place"], row["agents"]) == ("yard", 5)
    assert [
        row[name] for name in ("mean", "std", "p10", "share_negative", "polarisation")
    ] == pytest.approx(
        [
            scores.mean(),
            scores.std(),
            np.quantile(scores, 0.1),
            (scores < 0).mean(),
            1 - abs(scores.mean()) / abs(scores).mean(),
        ]
    )


def test_the_ranking_goes_by_the_weighted_overall(store):
    ranking = store.ranking()
    weights = {"reliability": 0.5, "fairness": 0.4, "efficiency": 0.3, "safety": 0.3}
    overall = sum(ranking[name] * w for name, w in weights.items()) - 0.2 * ranking["congestion"]
    assert ranking["overall"].to_list() == pytest.approx(sorted(overall, reverse=True))
    assert ranking["rank"].to_list() == [1, 2]


@pytest.mark.parametrize("options", [{"by": "tick"}, {"by": "tick", "every": 4}, {"by": "day"}])
def test_a_row_of_a_trend_is_the_answer_as_of_then(store, monkeypatch, options):
    monkeypatch.setattr(trends, "_AT_ONCE", 25)
    axis, trend = options["by"], store.places(**options)
    assert trend[axis].n_unique() > 3
    for (moment,), rows in trend.group_by(axis):
        as_of = {"as_of_tick" if axis == "tick" else "as_of": moment}
        assert_frame_equal(rows.drop(axis), store.places(place=set(rows["place"]), **as_of))


def test_a_bounded_trend_keeps_the_beliefs_from_before_it(store):
    days = [(at(0) + timedelta(days=n)).date() for n in (1, 2)]
    bounded = store.places(by="day", since=str(days[0]), until=str(days[1]))
    assert_frame_equal(bounded, store.places(by="day").filter(pl.col("day").is_in(days)))
    assert bounded["day"].n_unique() == 2


def test_a_long_trend_is_thinned_and_says_so(store, monkeypatch, caplog):
    monkeypatch.setattr(trends, "_AFFORDABLE", 10)
    monkeypatch.setattr(trends, "_FEWEST_ROWS", 4)
    assert_frame_equal(store.places(by="tick"), store.places(by="tick", every=5))
    assert "rows are 5 ticks apart" in caplog.text


def test_the_best_place_may_be_one_never_visited(tmp_path):
    events = [episode(1), episode(2, location_id="hall", tags=["queue_denied"])]
    store = run(tmp_path, "episodes", events, **RULES)

    def best(*places):
        return store.query("best", agent="agent-1", place=places or None)["place"].item()

    assert best() == best("hall", "depot") == "depot"
    assert best("hall", "well", "barn") == "well"
    assert best("depot", "inn") == "inn"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"as_of": "2026-03-04"}, "belief_updates has 1 row with no time.*try --as-of-tick"),
        ({"by": "tick"}, "with no tick"),
        ({"by": "day,tick"}, "one axis"),
        ({"by": "tik"}, "did you mean tick"),
        ({"since": "2026-03-04"}, "add --by day"),
        ({"as_of": "yesterday"}, "is not ISO 8601"),
        ({"every": 2}, "add --by tick"),
        ({"repo": "shop"}, "places does not take --repo"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(tmp_path, options, message):
    with pytest.raises(BeliefwaxError, match=message):
        run(tmp_path, "episodes", [episode()]).places(**options)
