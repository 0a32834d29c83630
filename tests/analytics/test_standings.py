"""What the report says of places, from their track records."""

import random
import re

import pytest

from tests.analytics.visits import cards, headlines, rated, visit

VERDICT = re.compile("than the rest|(best|worst) track record|rated")


def town(seed, places):
    """Each place has a mean, and so many visits by each of its agents."""
    rng = random.Random(seed)
    return [
        visit(agent, place, rng.gauss(mean, 0.2))
        for place, (mean, agents, visits) in places.items()
        for agent in range(agents)
        for _ in range(visits)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_popularity_and_rare_mishaps_earn_no_verdict(tmp_path, seed):
    rng = random.Random(seed)
    visits = [
        visit(rng.randrange(30), f"p{place}", -1 if rng.random() < 0.03 else 0.5)
        for place in range(40)
        for _ in range(int(3 * 1.15**place))
    ]
    found = headlines(rated(tmp_path, visits))
    assert "No place stands out" in found
    assert not any(map(VERDICT.search, found))


def test_one_bad_place_does_not_make_the_others_good(tmp_path):
    places = dict.fromkeys("abcd", (0.5, 30, 10)) | {"dive": (-0.6, 30, 10)}
    (card,) = cards(rated(tmp_path, town(0, places)))
    assert card.headline == "dive has the worst track record"
    assert "300 episodes from 30 agents" in card.detail


def test_one_agents_grudge_is_no_verdict(tmp_path):
    places = dict.fromkeys("abcd", (0.5, 30, 5)) | {"dive": (-0.9, 1, 500)}
    found = headlines(rated(tmp_path, town(0, places)))
    assert found == ["No place stands out", "dive is little known"]


def test_where_belief_and_record_disagree(tmp_path):
    places = {f"p{n}": (0.5, 30, 9) for n in range(7)}
    places |= {"hub": (0.4, 30, 40), "gem": (0.95, 30, 1), "nook": (0.62, 60, 6)}
    found = headlines(rated(tmp_path, town(0, places)))
    assert {"hub is overrated", "nook is underrated", "gem is little known"} <= set(found)


def test_a_place_is_not_judged_on_a_dimension_that_it_lacks(tmp_path):
    stars = {"detail": "stars", "worst": -1, "best": 1}
    tags = {"visit": {"quality": stars, "speed": stars | {"detail": "pace"}}}
    visits = town(0, dict.fromkeys("abcde", (0.5, 30, 5)))
    for each in visits[150:]:
        each["details"]["pace"] = 0.9
    rules = {"defaults": False, "dimensions": ["quality", "speed"], "tags": tags}
    assert headlines(rated(tmp_path, visits, places=rules)) == ["No place stands out"]
