from collections import Counter, defaultdict
from itertools import product

import pytest

from beliefwax.analytics.results import rooms as room_rows
from beliefwax.analytics.results import scenes
from beliefwax.analytics.store import open_ledgers
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import rules_from
from beliefwax.schemas.scenes import TRANSITIONS
from tests.model_cases import at, random_scenes, run, scene, stored
from tests.support import Operator


class PlainRoom:
    """The rules word for word, at any cost."""

    def __init__(self, is_open):
        self.is_open, self.closed = is_open, False
        self.viewers, self.inside, self.truth = set(), set(), {}
        self.holds, self.sure = defaultdict(dict), defaultdict(set)
        self.witnesses, self.together, self.counts = {}, defaultdict(set), Counter()

    def count(self, name, container, viewers):
        self.counts.update((container, viewer, name) for viewer in viewers)

    def see(self, who, container, before):
        if who in self.holds[container] and who not in self.sure[container]:
            self.count("knowledge_regained", container, self.inside)
            if self.holds[container][who] != before:
                self.count("belief_corrected", container, self.inside)
        self.holds[container][who] = self.truth[container]
        self.sure[container].add(who)

    def change(self, container, item):
        before, self.truth[container] = self.truth.get(container), item
        for who, held in self.holds[container].items():
            if who not in self.inside and held == before != item:
                self.count("belief_falsified", container, self.inside)
        for who in self.inside:
            self.see(who, container, before)

    def apply(self, event):
        who, kind = event.get("actor"), event["type"]
        if kind == "enter":
            self.viewers.add(who)
            self.inside.add(who)
            for container in self.truth if self.is_open else ():
                self.see(who, container, self.truth[container])
        elif kind == "leave":
            self.inside.remove(who)
            for container, sure in self.sure.items():
                self.together[container, who].clear()
                if who in sure:
                    self.witnesses[container, who] = set(sure)
                    sure.remove(who)
                    self.count("knowledge_lost", container, self.viewers)
        elif kind == "move":
            self.change(event["from"], None)
            self.change(event["to"], event["item"])
        elif kind == "close":
            self.closed = True
        else:
            self.change(event["container"], event.get("item"))
        for container, sure in self.sure.items():
            for who in sure:
                self.together[container, who] |= sure

    def label(self, container, viewer, subject):
        sure, holds = self.sure[container], self.holds[container]
        if viewer == subject:
            return "KNOWS_X" if viewer in sure else "BELIEVES_X" if viewer in holds else "UNKNOWN"
        if subject in sure:
            can_tell = self.is_open or viewer in self.together[container, subject]
            return "KNOWS_TRUTH" if can_tell else "UNKNOWN"
        if viewer in sure and viewer in self.witnesses.get((container, subject), ()):
            return "BELIEVES_TRUTH" if holds[subject] == self.truth[container] else "BELIEVES_FALSE"
        return "UNKNOWN"


@pytest.fixture(scope="module", params=["open", "opaque"])
def played(request, tmp_path_factory):
    """A store of random scenes, and a function that plays them plainly up to a second."""
    events = random_scenes(seed=1, rooms=150)
    operator = Operator(rules_from({"scenes": {"containers": request.param}}))
    applied = {row["id"] for row in operator.feed("scenes", events).rows["scene_updates"]}

    def plainly(second):
        rooms = {}
        for event in events:
            if event["id"] in applied and event["ms"] <= at(second).timestamp() * 1000:
                if event["room"] not in rooms or rooms[event["room"]].closed:
                    rooms[event["room"]] = PlainRoom(request.param == "open")
                rooms[event["room"]].apply(event)
        return rooms

    return stored(tmp_path_factory.mktemp("scenes"), operator), plainly


@pytest.mark.parametrize("second", [9, 25, None])
def test_labels_and_counts_are_those_of_the_plain_rules(played, second):
    store, plainly = played
    rooms, as_of = plainly(second or 99), second and at(second)
    labels = store.query("epistemics", as_of=as_of)
    assert labels.select("room", "container", "viewer", "subject", "state").rows() == sorted(
        (name, *key, room.label(*key))
        for name, room in rooms.items()
        for key in product(room.truth, room.viewers, room.viewers)
    )
    assert labels["state"].n_unique() == 6
    assert store.query("transitions", as_of=as_of).rows() == sorted(
        (name, *key, *(room.counts[*key, each] for each in TRANSITIONS), room.closed)
        for name, room in rooms.items()
        for key in product(room.truth, room.viewers)
    )
    assert store.query("false-beliefs", as_of=as_of).rows() == sorted(
        (name, container, who, held, room.truth[container], room.closed)
        for name, room in rooms.items()
        for container, holds in room.holds.items()
        for who, held in holds.items()
        if held != room.truth[container]
    )


def test_only_the_right_know_and_only_the_sure_judge(played):
    store, plainly = played
    rooms = plainly(99)
    for row in store.query("epistemics").iter_rows(named=True):
        room, container = rooms[row["room"]], row["container"]
        if row["state"] == "KNOWS_X":
            assert room.holds[container][row["viewer"]] == room.truth[container] == row["holds"]
        if row["state"] in ("BELIEVES_TRUTH", "BELIEVES_FALSE"):
            assert row["viewer"] in room.sure[container]


def test_results_are_the_same_in_parts_of_any_size(played, monkeypatch):
    store, _ = played
    chosen = {"room": [f"room-{number}" for number in range(9)]}
    whole = [store.query(name, **chosen) for name in ("epistemics", "transitions", "false-beliefs")]
    monkeypatch.setattr(room_rows, "_PAIRS_AT_ONCE", 50)
    monkeypatch.setattr(room_rows, "_PAIRS_PER_ROW", 0.3)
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
