"""What the report's page holds. tests/service/test_pages.py has it in a browser."""

import re

from tests.analytics.visits import cards, rated, visit
from tests.model_cases import run
from tests.support import episode


def test_a_section_with_no_data_is_left_out(tmp_path):
    page = run(tmp_path, "episodes", [episode()]).report().read_text()
    assert re.findall(r'<section id="(\w+)"', page) == ["places", "spread"]


def test_names_stay_distinct_and_reorder_nothing(tmp_path):
    north, south = (f"{'a' * 300}{side}{'z' * 300}" for side in "NS")
    means = {north: 0.9, south: 0.8, "evil\u202eeman": -0.9, "\u05e9\u05d5\u05e7": -0.8, "p": 0}
    store = rated(tmp_path, [visit(n, p, mean) for p, mean in means.items() for n in range(30)])
    page = store.report().read_text()
    assert "\u202e" not in page
    assert "evil\\u202eeman has the worst" in page
    assert "\u2068\u05e9\u05d5\u05e7\u2069 is worse" in page
    assert len(set(re.findall(r'class="prose">(a[^<]*)', page))) == 2


def test_a_long_list_says_what_it_leaves_out_and_shows_what_the_cards_name(tmp_path):
    visits = [
        visit(agent, f"p{n}", n / 50, tick=tick)
        for n in range(32)
        for agent in range(60)
        for tick in range(6 if n == 11 else 1)
    ]
    store = rated(tmp_path, visits)
    sections = dict(
        re.findall(r'<section id="(\w+)"(.*?)</section>', store.report().read_text(), re.S)
    )
    named = {place for card in cards(store) for place in card.places}
    assert "p11" in named
    for table in sections["places"].split("<table>")[1:]:
        assert named <= set(re.findall(r">(p\d+)<", table))
    assert "of 32 places" in sections["spread"]
    assert "These are 8 of 32 places" in sections["trends"]
