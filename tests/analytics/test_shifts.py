import random

import pytest

from beliefwax.analytics import BeliefwaxError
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


def test_a_period_needs_times(tmp_path):
    with pytest.raises(BeliefwaxError, match="with no time"):
        run(tmp_path, "episodes", [episode(tick=1)]).query("shifts", since="2026-03-04")


def test_with_no_ticks_a_shift_is_dated_by_time(tmp_path):
    store = run(tmp_path, "episodes", crowds(0, lambda tick: 0.6 * (tick >= 450), clock="time"))
    (shift,) = store.query("shifts", dimension="safety").to_dicts()
    assert shift["tick"] is None
    assert shift["time"].timestamp() - NOON / 1000 == pytest.approx(450, abs=10)
    assert store.query("shifts", until=shift["time"], dimension="safety").is_empty()
