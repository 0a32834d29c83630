import pytest

from beliefwax.flows.pinning import forbidden_changes
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import default_text, load_rules, rules_from, rules_table


@pytest.fixture
def load(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "rules.toml").write_text(text, encoding)
        return load_rules(tmp_path / "rules.toml")

    return from_text


def test_the_printed_defaults_and_the_pinned_form_both_read_back(load):
    assert load(default_text(), "utf-8-sig") == load_rules()
    assert rules_from(rules_table(load_rules())) == load_rules()


def test_a_file_adds_to_the_defaults(load):
    places = load("[places]\ndimensions = ['comfort']\n[places.tags.Warm]\ncomfort = 1").places
    assert places.dimensions == (*load_rules().places.dimensions, "comfort")
    assert list(places.tags) == [*load_rules().places.tags, "warm"]


def test_without_the_defaults_a_file_has_only_its_own_and_overall_is_their_mean(load):
    rules = load("[places]\ndefaults = false\ndimensions = ['a', 'b']\ntags.x.a = 1")
    assert (rules.places.dimensions, list(rules.places.tags)) == (("a", "b"), ["x"])
    assert rules.weights() == {"a": 0.5, "b": 0.5}
    assert rules_from(rules_table(rules)) == rules


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[places", "not valid TOML"),
        ("[plces]", "unknown field `plces`"),
        ("places.alpha = nan", "places.alpha: Expected"),
        ("places.channels.RUMOR = 2", "places.channels.RUMOR: Expected"),
        ("places.channels.SHOUT = 1", "SHOUT"),
        ("places.tags.x.safety = -1.5", "places.tags.x.safety: Expected"),
        ("places.tags.x.safety = { factor = 1 }", "places.tags.x.safety: give `impact`"),
        ("places.tags.x.comfort = 1", "add it to `dimensions`"),
        ("places.initial.hall.safety = 3", "places.initial.hall.safety"),
        ("places.dimensions = ['agent']", "has a column's name"),
        ("places.dimensions = ['a b']", "a-z, 0-9"),
        ("places.tags.x.safety = { detail = 'n', bands = [{ up_to = 1, impact = 0 }] }", "last"),
        ("places.tags.x.safety = { detail = 'n', worst = 1, best = 1 }", "must differ"),
        ("places.tags.x.safety = { impact = 1, default = 0 }", "only a detail"),
        ("places.defaults = false", "name your own"),
        ("query.groups = { a = ['x'], b = ['x'] }", "in two groups"),
    ],
)
def test_a_bad_rule_is_named(load, text, message):
    with pytest.raises(BeliefwaxError, match=r"rules\.toml: .*" + message):
        load(text)


@pytest.mark.parametrize(
    ("text", "change"),
    [
        ("places.tags.song.safety = 0.1", None),
        ("query.beta = 9\nduplicates.window = 5", None),
        ("queen.yes_words = ['aye']", None),  # that model has read nothing
        ("places.alpha = 0.2", "places.alpha was 0.1, and is now 0.2"),
        ("places.tags.queue_fight.reliability = -0.1", "queue_fight.reliability was absent"),
        ("places.dimensions = ['comfort']", "places.dimensions"),
    ],
)
def test_a_store_accepts_only_changes_that_leave_its_rows_true(load, text, change):
    found = list(forbidden_changes(load_rules(), load(text), ["places"]))
    assert change in found[0] if change else not found
