from itertools import product

import pytest

from beliefwax.analytics.results import rooms as room_rows
from beliefwax.analytics.results import scene_rows, scenes
from beliefwax.analytics.store import open_ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import rules_from
from beliefwax.schemas.scenes import TRANSITIONS
from tests.model_cases import at, random_scenes, run, scene, stored
from tests.plain_room import PlainRoom
from tests.support import Operator


@pytest.fixture(scope="module", params=product(["open", "opaque"], ["one", "many"]), ids=" ".join)
def played(request, tmp_path_factory):
    """A store of random scenes, and a function that plays them plainly up to a second."""
    containers, capacity = request.param
    rules = rules_from({"scenes": {"containers": containers, "capacity": capacity}})
    events = random_scenes(seed=1, rooms=120)
    operator = Operator(rules).feed("scenes", events)
    applied = {row["id"] for row in operator.rows["scene_updates"]}

    def plainly(second):
        rooms = {}
        for event in events:
            if event["id"] in applied and event["ms"] <= at(second).timestamp() * 1000:
                if event["room"] not in rooms or rooms[event["room"]].closed:
                    rooms[event["room"]] = PlainRoom(rules.scenes)
                rooms[event["room"]].apply(event)
        return rooms

    return stored(tmp_path_factory.mktemp("scenes"), operator), plainly


def by_slot(rows):
    return rows.drop("container") if "item" in rows else rows


@pytest.mark.parametrize("second", [21, None])
def test_labels_and_counts_are_those_of_the_plain_rules(played, second):
    store, plainly = played
    rooms, as_of = plainly(second or 99), second and at(second)
    labels = by_slot(store.query("epistemics", as_of=as_of))
    assert labels.drop("truth", "closed").rows() == sorted(
        (name, *key, room.label(*key), room.holds[key[0]].get(key[2]))
        for name, room in rooms.items()
        for key in product(room.truth, room.viewers, room.viewers)
    )
    assert labels["state"].n_unique() == 6
    assert by_slot(store.query("transitions", as_of=as_of)).rows() == sorted(
        (name, *key, *(room.counts[*key, each] for each in TRANSITIONS), room.closed)
        for name, room in rooms.items()
        for key in product(room.truth, room.viewers)
    )
    assert by_slot(store.query("false-beliefs", as_of=as_of)).rows() == sorted(
        (name, slot, who, held, truth, room.closed)
        for name, room in rooms.items()
        for slot, truth in room.truth.items()
        for who, held in room.holds[slot].items()
        if held != truth
    )


@pytest.mark.parametrize("chain", ["A", "AAB", "ABA", "CAB"])
def test_chains_believe_what_the_plain_rules_say(played, chain):
    store, plainly = played
    rooms, placed = plainly(99), 0
    for row in store.query("whereabouts", chain=list(chain), why=True).iter_rows(named=True):
        room, found = rooms[row["room"]], (row["container"], row["event"])
        if room.is_many:
            assert found == room.belief(chain, row["item"])
        else:
            beliefs = {container: room.belief(chain, container) for container in "pqr"}
            places = [(at, why) for at, (item, why) in beliefs.items() if item == row["item"]]
            assert found in places if places else row["container"] is None
        placed += row["container"] is not None
    assert placed > 10


def test_with_no_chain_it_is_the_truth(played):
    store, plainly = played
    rooms, rows = plainly(99), store.query("whereabouts")
    for name, item, _, container in rows.iter_rows():
        truth = rooms[name].truth
        if rooms[name].is_many:
            assert container == truth.get(item)
        else:
            assert truth[container] == item if container else item not in truth.values()
    assert rows.equals(store.query("whereabouts", why=True).select(rows.columns))


def test_results_are_the_same_in_parts_of_any_size(played, monkeypatch):
    store, _ = played
    chosen = {"room": [f"room-{number}" for number in range(6)]}
    whole = [store.query(name, **chosen) for name in ("epistemics", "transitions", "false-beliefs")]
    monkeypatch.setattr(room_rows, "_PAIRS_AT_ONCE", 70)
    monkeypatch.setattr(scene_rows, "_PAIRS_PER_ROW", 0.3)
    monkeypatch.setattr(scenes, "_LABELS_AT_ONCE", 50)
    for name, expected in zip(("epistemics", "transitions", "false-beliefs"), whole, strict=True):
        assert store.query(name, **chosen).equals(expected)


def test_the_first_false_beliefs_are_those_of_open_rooms(played):
    wrong = played[0].query("false-beliefs").sort("closed", maintain_order=True)
    with open_ledgers(played[0]) as ledgers:
        first, total = scenes.first_false_beliefs(ledgers, 8)
    assert (first.rows(), total) == (wrong.head(8).rows(), wrong.height)


def test_a_result_past_its_limit_is_refused_and_can_be_had_in_parts(tmp_path):
    steps = [f"enter p{n}" for n in range(256)] + [f"put coin c{n}" for n in range(31)]
    store = run(tmp_path, "scenes", scene(";".join(steps)))
    with pytest.raises(BeliefwaxError, match=r"limit of 2,000,000 rows.*--viewer"):
        store.epistemics()
    assert store.epistemics(viewer="p7").height == 256 * 31


def test_filters_only_choose_rows(played):
    store, _ = played
    chosen = {"container": "p", "viewer": "A", "subject": "B"}
    assert store.query("epistemics", **chosen).equals(store.query("epistemics").filter(**chosen))


@pytest.mark.parametrize(
    ("script", "label"),
    [
        ("put key box; leave B; move key box bag", "BELIEVES_FALSE"),
        ("put key box; leave B; remove box; put key box", "BELIEVES_TRUTH"),
        ("put key box; remove box; leave B", "BELIEVES_TRUTH"),
        ("put key box; leave A", "KNOWS_TRUTH"),
        ("leave B; put key box; leave A", "UNKNOWN"),
        ("put key box; leave B; leave A", "UNKNOWN"),
        ("put key box; leave A; leave B; enter A", "UNKNOWN"),
    ],
)
def test_what_one_makes_of_another(tmp_path, script, label):
    store = run(tmp_path, "scenes", scene(f"enter A; enter B; {script}"))
    labels = store.query("epistemics", container="box", viewer="A", subject="B")
    assert labels["state"].to_list() == [label]


def test_a_closed_room_stands_until_its_name_is_used_again(tmp_path):
    store = run(tmp_path, "scenes", scene("enter A; put key box; close; enter B; put pen bag"))
    columns = ("container", "viewer", "state", "closed")
    closed = store.query("epistemics", as_of=at(2)).select(columns)
    assert closed.rows() == [("box", "A", "KNOWS_X", True)]
    assert store.query("epistemics").select(columns).rows() == [("bag", "B", "KNOWS_X", False)]


def test_as_of_needs_times(tmp_path):
    store = run(tmp_path, "scenes", [event | {"ms": None} for event in scene("enter A")])
    with pytest.raises(BeliefwaxError, match="with no time"):
        store.query("epistemics", as_of=at(0))
