import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beliefwax.analytics import BeliefwaxError
from tests.model_cases import run, stored
from tests.operators.test_places import episodes, rule_sets
from tests.support import Operator, episode


@settings(max_examples=25)
@given(rule_sets, st.lists(episodes, min_size=8, max_size=40))
def test_shares_sum_to_the_score(tmp_path_factory, rules, events):
    store = stored(tmp_path_factory.mktemp("store"), Operator(rules).feed("episodes", events))
    for belief in store.beliefs().iter_rows(named=True):
        for by in (None, "tag,channel"):
            shares = store.explain(belief["agent"], belief["place"], by=by)
            episodes = shares["episodes"].sum() if by else shares["episode_id"].count()
            assert episodes == belief["episodes"]
            for name in rules.places.dimensions:
                assert shares[name].sum() == pytest.approx(belief[name], rel=0, abs=1e-12)


def test_each_share_is_what_later_steps_kept_of_it(tmp_path):
    full = {"importance": 1, "reliability": 1, "emotion": {"arousal": 1}}
    events = [
        episode(1, tags=["queue_denied"], **full),
        episode(2, tags=["queue_fight"], **full),  # takes no step in fairness
        episode(3, tier=1, channel="RUMOR", **full),
    ]
    store = run(tmp_path, "episodes", events, places={"initial": {"depot": {"fairness": 0.01}}})
    shares = store.explain("agent-1", "depot")
    assert shares["episode_id"].to_list() == ["ep-2", "ep-1", "ep-3", None]
    assert shares["fairness"].to_list() == pytest.approx(
        [0, -0.4 * 0.1 * 0.85, 0.2 * 0.4 * 0.5 * 0.15, 0.01 * 0.9 * 0.85]
    )


def test_a_long_history_still_sums_to_the_score(tmp_path):
    tags = ["queue_served", "queue_denied", "queue_fight"]
    store = run(tmp_path, "episodes", [episode(n, tags=[tags[n % 3]]) for n in range(20_000)])
    total = store.explain("agent-1", "depot")["fairness"].sum()
    assert total == pytest.approx(store.beliefs()["fairness"].item(), rel=0, abs=1e-12)


@pytest.fixture(scope="module")
def talked_about(tmp_path_factory):
    events = [
        episode(n, owner_agent_id=f"agent-{n % 7}", location_id=place, episode_id=f"{place}{n}")
        | ({"channel": "RUMOR", "tags": ["queue_denied"]} if n % 3 and place != "hall" else {})
        for place, count in (("depot", 90), ("gate", 4), ("hall", 3))
        for n in range(count)
    ]
    groups = {"yard": ["depot", "gate"]}
    return run(tmp_path_factory.mktemp("store"), "episodes", events, query={"groups": groups})


def test_first_hand_and_hearsay_sum_to_the_mean(talked_about):
    split = talked_about.query("hearsay")
    total = (split["first_hand"] + split["hearsay"]).to_list()
    assert total == pytest.approx(talked_about.places()["mean"].to_list())
    fairness = split.filter(pl.col("dimension") == "fairness")
    assert fairness["place", "contradicts", "hearsay_episodes"].rows() == [
        ("hall", False, 0),
        ("yard", True, 62),
    ]


@pytest.mark.parametrize(
    ("agent", "place", "message"),
    [
        ("agnet-1", "depot", "no agent is called `agnet-1`; did you mean agent-1"),
        ("agent-1", "Depto", "no place is called `Depto`; did you mean depot"),
        ("agent-1", "yard", "`yard` is a group; ask about depot or gate"),
        ("agent-6", "hall", "`agent-6` has no episode about `hall`; it knows depot"),
    ],
)
def test_explain_says_why_there_is_no_such_belief(talked_about, agent, place, message):
    with pytest.raises(BeliefwaxError, match=message):
        talked_about.explain(agent, place)


def test_explain_gives_each_episodes_own_words(tmp_path):
    events = [
        episode(1, details={"summary": "Run the tests", "error": "no such package"}),
        episode(1, details={"summary": "a repeat, which changes nothing"}),
        episode(1, tick=1, details={"summary": "Run them again"}),
        episode(1, owner_agent_id="agent-2", details={"summary": "another agent's"}),
        episode(2),
    ]
    shares = (
        run(tmp_path, "episodes", events).explain("agent-1", "depot").sort("episode_id", "tick")
    )
    assert shares["words"].to_list() == ["Run the tests: no such package", "Run them again", None]
