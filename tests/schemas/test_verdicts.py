from pathlib import Path

import pytest

from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.queen import Answer
from beliefwax.schemas.rules import rules_from
from beliefwax.schemas.verdicts import AGREEMENT, AnswerReader

OFFER = "The cache is stale. Want me to rebuild it and commit?"
STORES = ("SQLite (Recommended)", "Redis", "No cache, for now")


def read(answer, kind="prose", rules=None, question=OFFER, **fields):
    reader = AnswerReader(rules_from({"queen": rules or {}}).queen)
    event = Answer(session="s", id="q", kind=kind, question=question, answer=answer, **fields)
    return reader.verdict(event)


@pytest.mark.parametrize(
    ("verdict", "answers"),
    [
        ("accepted", ["Yes, and tell me when it is done", "ok thanks", "Sounds good!", "👍"]),
        ("accepted", ["hmm, ok, let\u2019s do it", "commit it", "do it the way you suggested"]),
        ("redirected", ["No.", "yes, but keep the old one", "can we move it to disk?"]),
        ("redirected", ["use the other branch", "wait", "the name is wrong"]),
        ("asked_back", ["why is it stale?", "can you explain that?", "so nothing reads it?"]),
        ("informed", ["I rebuilt it this morning", "$ make\nerror 2", "see https://a.test/?b=1"]),
        ("unclear", ["", "?", "hmm", "not sure", "I don't know"]),
    ],
)
def test_answers_to_an_offer(verdict, answers):
    assert {answer: read(answer) for answer in answers} == dict.fromkeys(answers, verdict)


def test_an_open_question_has_no_plan_to_change():
    assert read("put it in /var", question="Where should the cache go?") == "informed"
    assert read("put it in /var") == "redirected"


@pytest.mark.parametrize(
    ("answer", "recommended", "otherwise"),
    [
        ("SQLite (Recommended)", "accepted", "informed"),
        ("sqlite", "accepted", "informed"),
        ("1", "accepted", "informed"),
        ("Redis", "redirected", "informed"),
        ("No cache, for now", "redirected", "informed"),
        ("Redis, SQLite (Recommended)", "accepted", "informed"),
        ("SQLite is too slow, use files", "redirected", "redirected"),
        ("is Redis installed?", "asked_back", "asked_back"),
    ],
)
def test_a_choice_is_judged_against_the_recommended_option(answer, recommended, otherwise):
    assert read(answer, "choice", options=STORES, proceeds=STORES[0]) == recommended
    assert read(answer, "choice", options=STORES) == otherwise


def test_a_kind_that_the_rules_define_keeps_that_meaning():
    own = {"escalations": {"Plan": "carry on"}, "ignored_kinds": ["permission"]}
    assert read("why?", "plan") == "asked_back"
    assert read("why?", "plan", own) == "redirected"
    assert read("why?", "prose", own) == "asked_back"
    assert "permission" not in AnswerReader(rules_from({"queen": own}).queen).kinds


def test_the_words_are_the_rules_own():
    assert read("ja, gerne", rules={"reading": {"phrases": {"yes": ["ja"]}}}) == "accepted"
    pinned = {"yes_words": ["yes"]}
    assert [read(said, "public_api", pinned) for said in ("yep", "👍")] == ["redirected"] * 2


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ({"phrases": {"yes": ["ja("]}}, "`ja(`, under phrases.yes, is not a regular expression"),
        ({"rules": [{"verdict": "accepted", "answer": "{ja}"}]}, "names {ja}, which is not"),
        ({"rules": [{"verdict": "maybe"}]}, "queen.reading.rules.0.verdict"),
    ],
)
def test_a_bad_word_rule_is_refused_by_name(reading, message):
    with pytest.raises(BeliefwaxError) as refusal:
        rules_from({"queen": {"reading": reading}})
    assert message in str(refusal.value)


def test_the_manual_states_the_agreement_that_the_report_quotes():
    page = (Path(__file__).parents[2] / "docs" / "escalations.md").read_text("utf-8")
    assert f"| {AGREEMENT.answers} | {AGREEMENT.share:.0%} |" in page
