"""A default that changes in a release is no change of a store's rules."""

import json
from pathlib import Path

import msgspec
import pytest

from beliefwax.connectors.store.folder import FORMAT, Manifest, StoreFolder
from beliefwax.flows.importing.store import with_preset
from beliefwax.flows.pinning import for_store, forbidden_changes
from beliefwax.schemas.catalog import MODEL_EVENTS
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import load_rules, rules_from, rules_table

FORMAT_1 = Path(__file__).parent.parent / "format_1" / "store" / "store.json"
LATE = {"detail": "delay", "bands": [{"up_to": 15.0, "impact": 0.5}, {"impact": -0.5}]}


def changes(manifest, table):
    given = for_store(rules_from(table), manifest)
    return list(forbidden_changes(manifest.pinned_rules(), given, MODEL_EVENTS))


@pytest.fixture
def old():
    return msgspec.json.decode(FORMAT_1.read_bytes(), type=Manifest)


def test_a_store_of_format_1_takes_the_defaults_of_then_and_of_now(old):
    printed_then = json.loads(FORMAT_1.read_text())["rules"]
    for table in ({}, printed_then, rules_table(load_rules())):
        assert changes(old, table) == []
    assert "yes_words" in changes(old, {"queen": {"yes_words": ["aye"]}})[0]


def test_its_rules_still_read_an_absent_detail_as_0_and_a_new_tag_does_not(old):
    old.rules["places"]["tags"]["flight"] = {"safety": dict(LATE)}
    table = {"places": {"tags": {"flight": {"safety": LATE}, "train": {"safety": LATE}}}}
    places = for_store(rules_from(table), old).places
    assert changes(old, table) == []
    assert places.impacts("flight")["safety"].default == 0
    assert places.impacts("train")["safety"].default is None


def test_a_later_store_goes_by_the_defaults_that_it_recorded():
    then = rules_table(rules_from({"places": {"alpha": 0.3}}))
    pinned = rules_table(rules_from({"places": {"alpha": 0.3, "min_weight": 0.5}}))
    manifest = Manifest(FORMAT, "id", 0, 64, 1, [], pinned, then, FORMAT)
    assert changes(manifest, {"places": {"min_weight": 0.5}}) == []
    assert changes(manifest, {}) == ["places.min_weight was 0.5, and is now 0.01"]


@pytest.mark.parametrize("url", ["s3://bucket/store", "gs://bucket", "file:///tmp/store"])
def test_a_url_is_no_folder(url):
    with pytest.raises(BeliefwaxError, match="is a URL"):
        StoreFolder(Path(url))


def test_a_rules_file_need_not_repeat_the_tags_that_a_store_gained_for_tool_calls():
    pinned = rules_table(with_preset(load_rules()))
    manifest = Manifest(FORMAT, "id", 0, 64, 1, [], pinned, rules_table(load_rules()), FORMAT)
    assert changes(manifest, {"places": {"tags": {"flood": {"safety": -1}}}}) == []
    assert changes(manifest, {"places": {"tags": {"tool_ok": {"safety": 1}}}}) != []
