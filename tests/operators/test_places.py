"""The place model against a literal, one-episode-at-a-time reading of the rules."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beliefwax.operators import PlaceBeliefs
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.places import CHANNELS, Episode
from beliefwax.schemas.rules import load_rules, rules_from, rules_table
from tests.support import NOON, Operator, episode

TAGS = ["queue_served", "queue_denied", "queue_canceled", "queue_fight", "guard_brutal", "song"]
PLACES = ["depot", "hall", "gate"]

unit = st.floats(0, 1) | st.sampled_from([0, 0.02, 0.5, 1])
score = st.floats(-1, 1) | st.just(0)
optional_tag = {"requires": st.sampled_from(TAGS)}
details = st.sampled_from(["wait_ticks", "crowd size"])
default = {"default": st.sampled_from([0, 75])}


def two_bands(low, high):
    return [{"up_to": 50, "impact": low}, {"impact": high}]


impacts = st.one_of(
    score,
    st.fixed_dictionaries({"impact": score}, optional=optional_tag),
    st.fixed_dictionaries(
        {"emotion": st.sampled_from(["arousal", "threat"]), "factor": score}, optional=optional_tag
    ),
    st.fixed_dictionaries(
        {"detail": details, "bands": st.builds(two_bands, score, score)}, optional=default
    ),
    st.fixed_dictionaries(
        {"detail": details, "worst": st.sampled_from([0, 300]), "best": st.just(100)},
        optional=default,
    ),
)
dimensions = st.sampled_from(["fairness", "safety", "comfort"])
rule_sets = st.fixed_dictionaries(
    {"dimensions": st.just(["comfort"])},
    optional={
        "alpha": unit,
        "min_weight": st.floats(0, 0.2),
        "roles": st.fixed_dictionaries({"observer": unit}),
        "tiers": st.fixed_dictionaries({"3": unit}),
        "tags": st.dictionaries(st.sampled_from(TAGS), st.dictionaries(dimensions, impacts)),
        "initial": st.dictionaries(st.sampled_from(PLACES), st.dictionaries(dimensions, score)),
    },
).map(lambda places: rules_from({"places": places}))
episodes = st.fixed_dictionaries(
    {
        "episode_id": st.integers(0, 30).map(str),
        "owner_agent_id": st.sampled_from(["a", "b"]),
        "tags": st.lists(st.sampled_from(TAGS), max_size=4),
        "importance": unit,
        "reliability": st.floats(0.3, 1),
        "location_id": st.sampled_from([*PLACES, None]),
    },
    optional={
        "target_id": st.sampled_from(PLACES),
        "target_type": st.sampled_from(["PLACE", "place", "PERSON"]),
        "channel": st.sampled_from(CHANNELS),
        "emotion": st.fixed_dictionaries({}, optional={"arousal": unit, "threat": unit}),
        "details": st.dictionaries(
            st.sampled_from(["wait_ticks", "crowd size"]), st.sampled_from([0, 50, 50.5, 200, 201])
        ),
        "tick": st.integers(0, 3),
        "tier": st.integers(1, 3),
        "role": st.sampled_from(["owner", "observer"]),
    },
)


def literal_impact(impact, event):
    if not isinstance(impact, dict):
        return impact
    if "requires" in impact and impact["requires"] not in event["tags"]:
        return 0
    if "emotion" in impact:
        return impact["factor"] * event.get("emotion", {}).get(impact["emotion"], 0)
    if "impact" in impact:
        return impact["impact"]
    value = event.get("details", {}).get(impact["detail"], impact.get("default"))
    if value is None:
        return 0
    if "best" in impact:
        return (
            min(1, max(0, (value - impact["worst"]) / (impact["best"] - impact["worst"]))) * 2 - 1
        )
    return next(band["impact"] for band in impact["bands"] if value <= band.get("up_to", value))


def literal_beliefs(events, rules):
    rules = rules_table(rules)["places"]
    beliefs, seen = {}, set()
    for event in events:
        identity = (event["owner_agent_id"], event["episode_id"], event.get("tick"))
        if identity in seen:
            continue
        seen.add(identity)
        channel = event.get("channel", "DIRECT")
        weight = event["importance"] * event["reliability"] * rules["channels"][channel]
        weight *= 0.5 + 0.5 * event.get("emotion", {}).get("arousal", 0)
        tags = [tag for tag in rules["tags"] if tag in event["tags"]]
        if weight < rules["min_weight"] or not tags:
            continue
        scale = rules["roles"][event.get("role", "owner" if channel == "DIRECT" else "observer")]
        alpha = rules["tiers"][str(event["tier"])] if "tier" in event else rules["alpha"]
        places = {event["location_id"]}
        if event.get("target_type", "PLACE").upper() == "PLACE":
            places.add(event.get("target_id"))
        for place in places - {None}:
            start = dict.fromkeys(rules["dimensions"], 0) | rules["initial"].get(place, {})
            belief = beliefs.setdefault((event["owner_agent_id"], place), start | {"episodes": 0})
            belief["episodes"] += 1
            for tag in tags:
                for name, impact in rules["tags"][tag].items():
                    if size := literal_impact(impact, event):
                        belief[name] = belief[name] * (1 - alpha) + size * weight * scale * alpha
    return beliefs


def latest(operator):
    columns = [*operator.rules.places.dimensions, "episodes"]
    rows = sorted(operator.rows["belief_updates"], key=lambda row: row["seq"])
    return {(row["agent"], row["place"]): {name: row[name] for name in columns} for row in rows}


def in_batches(events, size, rules=None):
    operator = Operator(rules, shards=2)
    for start in range(0, len(events), size):
        operator.feed("episodes", events[start : start + size]).restart()
    return operator


@settings(max_examples=60)
@given(st.lists(episodes, min_size=5, max_size=40), st.integers(1, 12), rule_sets)
def test_beliefs_equal_a_literal_reading_for_any_batch_size_and_rules(events, size, rules):
    operator = in_batches(events, size, rules)
    expected = literal_beliefs(events, rules)
    assert latest(operator).keys() == expected.keys()
    for key, belief in latest(operator).items():
        assert belief == pytest.approx(expected[key], abs=1e-12)
    assert latest(operator) == latest(in_batches(events, len(events), rules))
    assert operator.outcomes.total() - operator.outcomes["warning"] == len(events)
    lockstep = PlaceBeliefs(rules_table(rules))
    with warnings.catch_warnings(action="ignore"):
        lockstep.apply(events)
    for (agent, place), belief in latest(operator).items():
        assert lockstep.scores(agent, place) | {"episodes": belief["episodes"]} == belief


def test_a_hot_belief_gives_the_same_bits_as_small_batches():
    events = [
        episode(n, tags=[TAGS[n % 4]], owner_agent_id=f"a{n}" if n % 5 == 0 else "hot", tick=n)
        for n in range(600)
    ]
    assert latest(in_batches(events, 600)) == latest(in_batches(events, 7))
    expected = literal_beliefs(events, load_rules())["hot", "depot"]
    assert latest(in_batches(events, 600))["hot", "depot"] == pytest.approx(expected, abs=1e-12)


def test_one_served_episode_worked_by_hand():
    event = episode(emotion={"arousal": 0.5}, details={"wait_ticks": 51}, tier=1, ms=NOON)
    (row,) = Operator().feed("episodes", [event]).rows["belief_updates"]
    assert row["weight"] == pytest.approx(0.54)  # 0.8 * 0.9 * 1 * 0.75
    assert row["fairness"] == pytest.approx(0.0162)  # 0.2 * 0.54 * 0.15
    assert row["efficiency"] == row["reliability"] == pytest.approx(0.0081)
    assert (row["safety"], row["safety_steps"], row["fairness_steps"]) == (0, 0, 1)
    assert row["time"].timestamp() * 1000 == NOON
    assert (row["source"], row["partition"], row["offset"], row["tick"]) == ("test", None, 1, None)


@pytest.mark.parametrize(("importance", "outcome"), [(0.02, "applied"), (0.0199, "ignored")])
def test_a_weight_of_exactly_the_minimum_counts(importance, outcome):
    event = episode(importance=importance, reliability=1, role="observer")
    assert Operator().feed("episodes", [event]).outcomes == {outcome: 1}


@given(st.lists(st.none() | st.integers(0, 50), min_size=1, max_size=40), st.integers(1, 40))
@settings(max_examples=30)
def test_each_row_carries_the_greatest_tick_so_far(ticks, size):
    events = [episode(n, tick=tick) for n, tick in enumerate(ticks)]
    rows = in_batches(events, size).rows["belief_updates"]
    greatest = [max((t for t in ticks[: n + 1] if t is not None), default=None) for n in range(40)]
    assert [row["seen_tick"] for row in rows] == greatest[: len(ticks)]


def test_a_misspelt_tag_is_ignored_with_the_nearest_rule():
    operator = Operator().feed("episodes", [episode(tags=["queue_cancelled"])])
    reason = "no rule for the tag `queue_cancelled`; did you mean `queue_canceled`?"
    assert operator.counters.counts == {("episodes", "ignored", reason): 1}


def test_lockstep_beliefs_equal_the_operators():
    events = [episode(n % 9, tags=[TAGS[n % 4]], location_id=PLACES[n % 9 % 3]) for n in range(12)]
    beliefs = PlaceBeliefs()
    beliefs.apply([])
    beliefs.apply(events[:5])
    beliefs.apply([Episode(**event) for event in events[5:]])
    for (agent, place), expected in latest(in_batches(events, 12)).items():
        assert beliefs.scores(agent, place) | {"episodes": 3} == expected


def test_lockstep_picks_the_best_place_and_applies_all_or_nothing():
    beliefs = PlaceBeliefs()
    beliefs.apply([episode(1, tags=["queue_fight"])])
    with pytest.raises(InvalidEvent, match="episode 1: importance"):
        beliefs.apply([episode(2, location_id="gate"), episode(3, importance=float("nan"))])
    assert beliefs.best("agent-1", PLACES) == "hall"


def test_lockstep_takes_numpy_values_and_integer_ids_and_can_be_pickled():
    beliefs = PlaceBeliefs({"places": {"alpha": np.float64(0.5)}})
    given = {"owner_agent_id": np.int64(7), "location_id": 3, "importance": np.float32(0.8)}
    event = episode(tags=np.array(["queue_fight"]), **given)
    beliefs.apply(event)
    copy = pickle.loads(pickle.dumps(beliefs))
    copy.apply([event])  # a repeat
    assert copy.scores(7, 3) == beliefs.scores("7", np.int64(3))
    assert copy.scores(7, 3)["safety"] == pytest.approx(-0.6 * 0.8 * 0.9 * 0.5 * 0.5)
    assert copy.best(7, np.array([3, 4])) == 4


def test_lockstep_warns_once_of_a_tag_with_no_rule():
    beliefs = PlaceBeliefs()
    with pytest.warns(UserWarning, match="did you mean `queue_canceled`") as caught:
        for number in range(3):
            beliefs.apply(episode(number, tags=["queue_cancelled", "guard_brutal"]))
    assert len(caught) == 1


def review_rules(**impact):
    stars = {"detail": "stars", "worst": 1, "best": 5, **impact}
    own = {"defaults": False, "dimensions": ["taste"], "tags": {"review": {"taste": stars}}}
    return rules_from({"places": own})


def reviews(*details):
    certain = {"tags": "review", "importance": 1, "reliability": 1, "emotion": {"arousal": 1}}
    return [episode(n, details=each, **certain) for n, each in enumerate(details)]


def test_an_absent_detail_takes_no_step_has_no_pull_and_is_counted():
    events = reviews({"stars": 5}, {}, {"stars": "2"}, {"stars": None}, {"stars": 3}, {"stars": 9})
    operator = Operator(review_rules()).feed("episodes", events)
    rows = operator.rows["belief_updates"]
    assert [row["pull.taste"] for row in rows] == [1, None, -0.5, None, 0, 1]
    assert [row["taste_steps"] for row in rows] == [1, 0, 1, 0, 0, 1]
    reason = "`details.stars` is absent, so no step was taken in `taste`"
    assert operator.counters.counts["episodes", "warning", reason] == 2


def test_a_default_stands_in_for_an_absent_detail():
    operator = Operator(review_rules(default=1)).feed("episodes", reviews({}))
    assert operator.rows["belief_updates"][0]["pull.taste"] == -1
    assert operator.outcomes == {"applied": 1}
