import json
from collections import Counter

import pytest

from beliefwax.producer.scenarios import possible_labels, samples, scenarios
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.fields import json_text
from beliefwax.schemas.scenes import TRANSITIONS
from tests.model_cases import run
from tests.support import beliefwax


@pytest.mark.parametrize("reentry", [False, True])
def test_the_model_gives_back_the_labels_counts_and_answers(tmp_path, reentry):
    wanted = possible_labels(reentry=reentry)
    assert len(wanted) == (2 if reentry else 20)
    made = list(scenarios(wanted, 600, seed=5, reentry=reentry))
    store = run(tmp_path, "scenes", [json_text(e).encode() for each in made for e in each.events])
    rows = store.epistemics(viewer="A").rows_by_key(["room", "subject"], named=True, unique=True)
    counts = store.transitions(viewer="A").rows_by_key("room", named=True, unique=True)
    for number, each in enumerate(made):
        assert each.labels == wanted[number % len(wanted)]._asdict()
        assert each.transitions == {name: counts[each.id][name] for name in TRANSITIONS}
        found = {"truth": rows[each.id, "A"]["truth"]}
        for role, name in each.characters.items():
            assert rows[each.id, name]["state"] == each.labels[role]
            found[f"{role}_label"] = rows[each.id, name]["state"]
            found[f"{role}_holds"] = rows[each.id, name]["holds"] or "nothing"
        assert {question.about: question.answer for question in each.questions} == found
        assert all(question.answer in question.choices for question in each.questions)


def test_the_three_ways_to_unknown_are_equally_likely_and_are_what_happens():
    ways = Counter()
    for each in scenarios(possible_labels("believes x", "unknown"), 3000):
        steps = [(event.type, event.actor) for event in each.events]
        put, self, teammate = map(steps.index, [("put", "D"), ("leave", "A"), ("leave", "B")])
        way = "before_any_put" if teammate < put else "before_self" if teammate < self else None
        assert each.unknown_by["teammate"] == (way or "after_self")
        ways[way] += 1
    assert len(ways) == 3
    assert all(900 < count < 1100 for count in ways.values())  # four standard deviations


def test_reentry_comes_after_self_has_left():
    for each in scenarios(possible_labels(reentry=True), 50, reentry=True):
        after = each.story.partition("A leaves the room.")[2]
        assert "B enters the room. B leaves the room." in after


def test_a_seed_gives_its_own_scenarios_every_time():
    first, again, other = (list(scenarios(possible_labels(), 20, seed=seed)) for seed in (1, 1, 2))
    assert first == again
    assert [each.story for each in first] != [each.story for each in other]


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"self": "BELIEVES_X", "opponent": "BELIEVES_FALSE"}, "cannot tell"),
        ({"self": "KNOWS_X", "reentry": True}, "re-entry needs"),
        ({"teammate": "KNOWS_X"}, "teammate: `KNOWS_X` is not one of"),
    ],
)
def test_impossible_labels_are_refused_with_the_reason(asked, reason):
    with pytest.raises(BeliefwaxError, match=reason):
        possible_labels(**asked)


def test_the_command_writes_a_line_for_each_question():
    done = beliefwax("scenarios", "--self", "KNOWS_X", "--count", 1, "--emit", "questions")
    (scenario,) = scenarios(possible_labels("KNOWS_X"), 1)
    lines = list(map(json.loads, done.stdout.splitlines()))
    assert lines == json.loads(json_text(list(samples(scenario))))
    assert lines[0]["input"].startswith(scenario.story)
