import pytest

from tests.model_cases import at, run, scene

MANY = {"containers": "opaque", "capacity": "many"}
START = "enter A; enter B; enter C; put key box"


def believed(store, *chains, **options):
    return [
        store.query("whereabouts", item="key", chain=list(chain), **options)["container"].item()
        for chain in chains
    ]


def ending_with(path, script, rules=MANY, **fields):
    *events, last = scene(f"{START}; {script}")
    return run(path, "scenes", [*events, last | fields], scenes=rules)


def test_a_chain_believes_the_last_sighting_that_all_its_members_shared(tmp_path):
    store = ending_with(tmp_path, "leave A; put key bag; leave B; put key tin")
    chains = ("", "C", "CB", "BC", "CBA", "CBCBCBCB", "CCC")
    assert believed(store, *chains) == ["tin", "tin", "bag", "bag", "box", "bag", "tin"]
    assert believed(store, "C", as_of=at(5)) == ["bag"]
    assert store.query("whereabouts", chain="C, B").rows() == [("hall", "key", ["C", "B"], "bag")]
    why = store.query("whereabouts", chain="C,B", why=True)
    assert why.select("type", "step", "time").row(0) == ("put", 6, at(5))


def test_a_put_that_moves_nothing_is_a_sighting(tmp_path):
    store = ending_with(tmp_path, "leave A; put key bag; put pen bag; enter A; put key bag")
    assert believed(store, "A", as_of=at(7)) + believed(store, "BA") == ["box", "bag"]
    assert store.query("whereabouts")["container"].to_list() == ["bag", "bag"]


def test_a_lie_reaches_chains_of_one_and_two(tmp_path):
    store = ending_with(tmp_path, "leave A; tell A key tin", heard_by=["B", "C"], doubted_by=["C"])
    assert believed(store, "B", "BA", "AB", "AC") == ["tin"] * 4
    assert believed(store, "", "A", "C", "CA", "BC", "ABA", "BAB") == ["box"] * 7
    assert store.query("false-beliefs").select("item", "subject", "holds", "truth").rows() == [
        ("key", "B", "tin", "box")
    ]


@pytest.mark.parametrize("rules", [MANY, {}])
def test_one_misses_a_move_and_another_spies_it(tmp_path, rules):
    store = ending_with(tmp_path, "move key box bag", rules, missed_by=["B"], spied_by=["C", "Z"])
    assert believed(store, "A", "C", "CA") == ["bag"] * 3
    assert believed(store, "B", "AB", "AC", "CAC") == ["box"] * 4
    assert believed(store, "Z", "ZA", "AZ", "ZC") == ["bag", "bag", None, None]


def test_a_name_that_no_room_knows_is_pointed_out(tmp_path, caplog):
    assert believed(ending_with(tmp_path, "enter Anna"), ["Ana"]) == [None]
    assert "no character is called `Ana`; did you mean Anna" in caplog.text
