import pytest

from beliefwax.schemas.errors import BeliefwaxError
from tests.model_cases import at, record, run
from tests.support import beliefwax

BOILER = {
    "entity": "Boiler",
    "summary": {"userIntent": "Asked about servicing", "keyPoints": ["Yearly"]},
    "additions": {
        "schema": [{"key": "warranty"}],
        "attributes": {"service_months": 12, "maker": "Acme"},
        "beliefs": [{"statement": "It leaks\n\x1bin winter", "conviction": 0.8}],
        "openLoops": [{"description": "Find the manual"}],
        "relationships": [{"type": "inside", "target": "Cellar"}],
    },
}
DIET = {
    "entity": "Diet",
    "additions": {
        "beliefs": [{"statement": "The café is good", "conviction": 1, "evidence": ["Espresso"]}],
        "constraints": [
            {"description": "No peanuts", "type": "hard"},
            {"description": "Less salt"},
        ],
    },
}
ALWAYS = ["No peanuts", "Find the manual"]
HARD = "- [hard constraint] Diet: No peanuts\n"
LOOP = "- [open loop] Boiler: Find the manual\n"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("recall")


@pytest.fixture(scope="module")
def store(path):
    withdrawal = {"entity": "Boiler", "deductions": {"attributeKeys": ["maker"]}}
    other = record({"entity": "Salt", "additions": {"attributes": {"grams": 5}}}, agent="b")
    return run(path, "deltas", [record(BOILER, DIET), record(withdrawal, seconds=9), other])


def recalled(store, text, **options):
    return store.query("recall", agent="a", text=text, **options)["text"].to_list()


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Is there too much SALT in it?", ["Less salt"]),
        ("cafe", ["The café is good"]),
        ("espresso", ["The café is good"]),
        ("cellars", ["inside Cellar"]),
        ("the warranty", ["warranty"]),
        ("acme", []),
        ("what is the", []),
        ('salt" OR * NEAR( entity: -x \0', ["Less salt"]),
        (None, []),
    ],
)
def test_what_shares_a_word_comes_before_what_is_always_there(store, text, found):
    assert recalled(store, text) == found + ALWAYS


def test_the_best_match_is_first(store):
    texts = recalled(store, "When is the boiler serviced?")
    assert texts[:2] == ["service_months = 12", "Asked about servicing; Yearly"]
    assert texts[-1] == "No peanuts"
    assert "Less salt" not in texts


def test_the_past_can_be_recalled(store):
    assert recalled(store, "acme", as_of=at(0))[0] == 'maker = "Acme"'


def test_a_block_keeps_within_any_budget(store, caplog):
    def block(budget):
        return store.query("recall", agent="a", text="leaking boiler", budget=budget).row(0)

    whole = block(1000)[1]
    assert whole.startswith(HARD + LOOP + "- [implied belief] Boiler: It leaks \\x1bin winter\n")
    assert block(len(whole))[1:] == (whole, 7, 0)
    assert not caplog.records
    assert block(len(HARD + LOOP) + 5)[1:] == (HARD + LOOP, 2, 5)
    assert block(len(HARD + LOOP) - 1)[1] == HARD
    assert "1 open loop among them" in caplog.text
    with pytest.raises(BeliefwaxError, match=f"alone take {len(HARD)} characters"):
        block(len(HARD) - 1)


def test_a_block_is_one_agent_s(store):
    with pytest.raises(BeliefwaxError, match="one --agent"):
        store.query("recall", text="salt", budget=500)


def test_the_command_prints_the_block_as_it_is(store, path):
    asked = ("--agent", "a", "--text", "tea", "--budget", 500)
    assert beliefwax("query", "recall", "--store", path, *asked).stdout == HARD + LOOP
