import random

import pytest

from beliefwax.analytics import BeliefwaxError
from tests.analytics.visits import cards, headlines, rated, visit
from tests.model_cases import run
from tests.support import NOON, episode

TICKS = 600


def crowds(seed, odds_of_fight, clock="tick"):
    """Everybody in a queue sees the same thing, so episodes come in identical bunches."""
    rng, events = random.Random(seed), []
    for tick in range(TICKS):
        for place in ("depot", "hall"):
            odds = odds_of_fight(tick) if place == "depot" else 0.02
            tags = ["queue_fight" if rng.random() < odds else "queue_served"]
            when = {"tick": tick} if clock == "tick" else {"ms": NOON + 1000 * tick}
            events += [
                episode(len(events) + n, owner_agent_id=f"agent-{n}", location_id=place, tags=tags)
                | when
                for n in rng.sample(range(30), rng.randint(1, 8))
            ]
    return events


@pytest.mark.parametrize("seed", range(4))
def test_rare_fights_and_a_drift_from_the_initial_value_are_no_shift(tmp_path, seed):
    events = crowds(seed, lambda tick: 0.05)
    store = run(tmp_path, "episodes", events, places={"initial": {"depot": {"fairness": -0.9}}})
    assert store.query("shifts").is_empty()


def test_short_bouts_of_trouble_are_no_shift(tmp_path):
    spells = random.Random(0).choices([0.0, 0.0, 0.8], k=TICKS // 10)
    store = run(tmp_path, "episodes", crowds(0, lambda tick: spells[tick // 10]))
    assert store.query("shifts").is_empty()


def test_a_place_that_turns_and_recovers_has_two_shifts(tmp_path):
    store = run(tmp_path, "episodes", crowds(0, lambda tick: 0.7 if 200 <= tick < 400 else 0.02))
    turn, recovery = store.query("shifts", dimension="safety").sort("tick").to_dicts()
    assert [turn["tick"], recovery["tick"]] == pytest.approx([200, 400], abs=10)
    assert turn["change"] < 0 < recovery["change"]


def test_a_few_lucky_last_episodes_are_no_recovery(tmp_path):
    events = crowds(0, lambda tick: 0.9 if 300 <= tick < TICKS - 5 else 0.0)
    shifts = run(tmp_path, "episodes", events).query("shifts", dimension="safety")
    assert shifts["tick"].to_list() == pytest.approx([300], abs=10)


def test_a_period_needs_times(tmp_path):
    with pytest.raises(BeliefwaxError, match="with no time"):
        run(tmp_path, "episodes", [episode(tick=1)]).query("shifts", since="2026-03-04")


def test_with_no_ticks_a_shift_is_dated_by_time(tmp_path):
    store = run(tmp_path, "episodes", crowds(0, lambda tick: 0.6 * (tick >= 450), clock="time"))
    (shift,) = store.query("shifts", dimension="safety").to_dicts()
    assert shift["tick"] is None
    assert shift["time"].timestamp() - NOON / 1000 == pytest.approx(450, abs=10)
    assert store.query("shifts", until=shift["time"], dimension="safety").is_empty()


def seasons(mean, places="abcdef", seed=0):
    rng = random.Random(seed)
    return [
        visit(rng.randrange(20), place, rng.gauss(mean(place, tick), 0.3), tick=tick)
        for tick in range(400)
        for place in places
    ]


def test_a_change_that_all_places_share_is_one_finding(tmp_path):
    def mean(place, tick):
        return 0.4 - 0.4 * (tick >= 250) - 0.6 * (place == "f" and tick < 100)

    store = rated(tmp_path, seasons(mean))
    shifts = store.query("shifts", dimension="quality")
    assert sorted(shifts.filter("shared")["place"]) == ["(all places)", *"abcdef"]
    assert shifts.filter("shared")["tick"].unique().item() == pytest.approx(250, abs=5)
    assert shifts.filter(shared=False)["place"].item() == "f"
    assert store.query("shifts", place="f", dimension="quality").equals(shifts.filter(place="f"))
    shared, own = (card.headline for card in cards(store) if card.topic == "trends")
    assert shared.startswith("Most places got worse in quality around tick 2")
    assert own.startswith("f ")


def test_a_change_at_the_busiest_place_is_its_own(tmp_path):
    visits = seasons(lambda place, tick: -0.6 * (place == "a" and tick >= 250), "aaaaaabcd")
    shifts = rated(tmp_path, visits).query("shifts", dimension="quality")
    assert shifts.select("place", "shared").rows() == [("a", False)]


def test_traffic_that_moves_to_worse_places_is_no_shift(tmp_path):
    visits = seasons(lambda place, tick: 0.5 if place in "abc" else -0.5)
    visits = [
        each
        for each in visits
        if each["tick"] % 4 == 0 or (each["location_id"] in "abc") == (each["tick"] < 200)
    ]
    assert rated(tmp_path, visits).query("shifts").is_empty()


def test_a_spell_that_is_over_is_told_as_one_and_the_worst_place_as_the_worst(tmp_path):
    visits = seasons(lambda place, tick: -0.9 if place == "a" and 50 <= tick < 120 else 0.5)
    assert headlines(rated(tmp_path, visits))[:2] == [
        "a has the worst track record",
        "a had a bad spell in quality from tick 50 to tick 120",
    ]


def test_a_shift_is_found_at_the_quietest_of_many_places(tmp_path):
    chance = random.Random(0)
    visits = [
        visit(
            tick % 10, place, chance.gauss(0, 0.05) - (place == "quiet" and tick >= 20), tick=tick
        )
        for tick in range(42)
        for place in (*(f"busy-{n}" for n in range(210)), *["quiet"] * (tick < 40))
    ]
    [headline] = (each for each in headlines(rated(tmp_path, visits)) if "around" in each)
    assert headline == "quiet got worse in quality around tick 20"


def test_an_episode_with_no_tick_is_left_out_aloud(tmp_path, caplog):
    visits = seasons(lambda place, tick: -0.6 * (tick >= 250), "a")
    store = rated(tmp_path, [visit(0, "a", 0), *visits])
    assert store.query("shifts", dimension="quality").height == 1
    assert caplog.messages == ["shifts leaves out 1 episode with no tick."]
    page = store.report().read_text()
    assert "This leaves out 1 episode with no tick." in page
    assert "Mean belief over time" in page
