"""`query tools`."""

import pytest

from beliefwax.analytics import ledgers
from beliefwax.schemas.errors import BeliefwaxError
from tests.coding_cases import call, store_of
from tests.support import episode


def counts(store, by, **options):
    rows = store.query("tools", by=by, **options).select(by, "calls", "failures").rows()
    return {name: (calls, failures) for name, calls, failures in rows}


def test_only_a_failed_call_is_a_failure(tmp_path):
    outcomes = ["ok"] * 4 + ["failed", "rejected", "interrupted", "denied", "cancelled", "failed"]
    events = [call(outcome=each, seconds=1.5, error=f"it was {each}") for each in outcomes]
    (row,) = store_of(tmp_path, [*events, episode()]).query("tools").to_dicts()
    assert row == {
        "tool": "Bash",
        "calls": 10,
        "failures": 2,
        "rate": 0.2,
        "rate_low": pytest.approx(0.0567, abs=1e-4),
        "rate_high": pytest.approx(0.5098, abs=1e-4),
        "rejected": 1,
        "seconds": 15,
        "commonest_error": "it was failed",
    }


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_call_counts_once_with_its_latest_outcome(tmp_path, monkeypatch, is_cached):
    running, other = call(outcome="unfinished"), call()
    ended = call(outcome="failed") | {"episode_id": running["episode_id"], "tick": 1}
    if is_cached:
        monkeypatch.setattr(ledgers, "_WORTH_SAVING", 1)
        assert counts(store_of(tmp_path, [running, other]), "tool") == {"Bash": (2, 0)}
        assert (tmp_path / "cache" / "tool-calls.parquet").exists()
    forked = other | {"owner_agent_id": "fork"}
    store = store_of(tmp_path, [running, other, ended, other, forked, running])
    assert counts(store, "tool") == {"Bash": (2, 1)}


def test_groups_and_filters(tmp_path):
    store = store_of(
        tmp_path,
        [
            call(command="go test", outcome="failed", session="s1"),
            call("Read", file="a.go"),
            call("apply_patch", "failed", file="a.go", files=["a.go", "b.go"]),
        ],
    )
    assert counts(store, "command") == {"go test": (1, 1)}
    assert counts(store, "file") == {"a.go": (2, 1), "b.go": (1, 1)}
    assert counts(store, "session") == {"s0": (2, 1), "s1": (1, 1)}
    assert counts(store, "tool", file="b.go") == {"apply_patch": (1, 1)}
    assert counts(store, "tool", until="2020-01-01") == {}
    with pytest.raises(BeliefwaxError, match="did you mean command"):
        store.query("tools", by="comand")


def test_the_commonest_error_looks_past_noise_paths_and_numbers(tmp_path):
    outputs = [f"ok 1\n\x1b[31mcat: a/{n}.txt: No such file\x1b[0m\nFAIL" for n in range(3)]
    outputs += ["error: disk full"] * 2
    events = [call(outcome="failed", command="make", error=output) for output in outputs]
    errors = store_of(tmp_path, events).query("tools")["commonest_error"]
    assert errors.to_list() == ["cat: a/0.txt: No such file"]


def test_odd_details_are_named_and_spoil_nothing(tmp_path):
    store = store_of(tmp_path, [call(), call(command={"a": 1})])
    assert counts(store, "tool") == {"Bash": (1, 0), "(unreadable details)": (1, 0)}


def test_a_store_with_no_calls_has_no_rows(tmp_path):
    assert store_of(tmp_path, [episode()]).query("tools", by="file").is_empty()


def test_a_call_with_no_file_still_lends_its_name_to_a_hint(tmp_path, caplog):
    store_of(tmp_path, [call(command="go test")]).query("tools", command="go tset")
    assert "did you mean go test?" in caplog.text
