import pyarrow as pa
import pytest

from beliefwax.schemas.rules import rules_from
from tests.model_cases import reasons, scene, state
from tests.support import Operator

MANY = rules_from({"scenes": {"capacity": "many"}})


def crowded():
    steps = [f"enter p{n}; put coin c{n}" for n in range(256)]
    return Operator().feed("scenes", scene(";".join(steps)))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("enter A", "actor: `A` is in the room already"),
        ("leave B", "actor: `B` is not in the room"),
        ("leave Z", "actor: `Z` is not in the room"),
        ("put pen bag B", "so cannot put"),
        ("move pen box bag", "item: `pen` is not in `box`"),
        ("move key bag box", "item: `key` is not in `bag`"),
        ("move key", "from: missing"),
        ("put " + "x" * 513 + " box", "item: expected `str` of length <= 512"),
    ],
)
def test_an_impossible_event_says_why_and_changes_nothing(step, reason):
    operator = Operator().feed("scenes", scene("enter A; enter B; put key box; leave B"))
    before = state(operator)
    (found,) = reasons(operator.feed("scenes", scene(step)))
    assert reason in found
    assert state(operator) == before


@pytest.mark.parametrize("step", ["put key box", "remove bag", "move key box box"])
def test_an_event_that_changes_nothing_is_ignored(step):
    operator = Operator().feed("scenes", scene(f"put key box; {step}"))
    assert (operator.outcomes["applied"], operator.outcomes["ignored"]) == (1, 1)


def test_a_repeated_event_is_a_duplicate():
    assert Operator().feed("scenes", scene("enter A") * 2).outcomes["duplicates"] == 1


def test_closed_rooms_leave_nothing_behind():
    """Each shard saves an empty MessagePack map."""
    script = "enter A; put key box; leave A; close"
    operator = Operator().feed("scenes", [e for n in range(50) for e in scene(script, f"r{n}")])
    assert operator.outcomes["applied"] == 200
    assert {pa.decompress(*each, "lz4").to_pybytes() for each in state(operator)} == {b"\x80"}


def test_a_full_room_refuses_more_and_still_writes_one_row_per_event():
    operator = crowded()
    before, rows = state(operator), len(operator.rows["scene_updates"])
    operator.feed("scenes", scene("enter late; put coin extra; move coin c0 extra"))
    assert [reason.partition("limit of ")[2] for reason in reasons(operator)] == [
        "256 people",
        "256 containers",
        "256 containers",
    ]
    assert state(operator) == before
    operator.restart().feed("scenes", scene("leave p7; put pen c3; enter p7"))
    assert len(operator.rows["scene_updates"]) - rows == 3


def test_a_belief_does_not_copy_its_item_s_name():
    steps = [f"put {'x' * 500}{n} c{n}" for n in range(20)]
    steps += [f"enter p{n}; leave p{n}" for n in range(20)]
    ((_, unpacked_bytes),) = state(Operator(shards=1).feed("scenes", scene(";".join(steps))))
    assert unpacked_bytes < 20 * 600 + 20 * 20 * 30


@pytest.mark.parametrize(
    ("step", "fields", "reason"),
    [
        ("tell A key bag", {}, "heard_by: missing"),
        (
            "tell A key bag",
            {"heard_by": ["B"], "doubted_by": ["Z"]},
            "doubted_by: `Z` is not among",
        ),
        ("tell A key bag", {"heard_by": list(map(str, range(257)))}, "limit of 256"),
        ("put key bag", {"missed_by": ["B"]}, "missed_by: `B` is not in the room"),
        ("put key bag A", {"missed_by": ["A"]}, "`A` acts or spies"),
        ("put key bag", {"missed_by": ["A"], "spied_by": ["A"]}, "`A` acts or spies"),
        ("put key bag", {"spied_by": list(map(str, range(65)))}, "limit of 64 people"),
        ("enter B", {"missed_by": ["A"]}, "everybody knows of `enter`"),
        ("remove box", {"spied_by": ["B"]}, "item: missing"),
        ("remove bag", {"item": "key"}, "`key` is not in `bag`, so it cannot be removed"),
        ("move key bag box", {}, "`key` is not in `bag`, so it cannot be moved"),
    ],
)
def test_an_impossible_audience_or_place_says_why_and_changes_nothing(step, fields, reason):
    operator = Operator(MANY).feed("scenes", scene("enter A; enter B; put key box; leave B"))
    before = state(operator)
    (found,) = reasons(operator.feed("scenes", [scene(step)[0] | fields]))
    assert reason in found
    assert state(operator) == before


def test_with_many_the_limit_is_on_items():
    steps = [f"put i{n} box" for n in range(257)] + [f"put i0 c{n}" for n in range(300)]
    operator = Operator(MANY).feed("scenes", scene(";".join(steps)))
    assert reasons(operator) == ["the room has its limit of 256 items"]
