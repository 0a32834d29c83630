import json
from datetime import timedelta

import pytest

from tests.importing.logs import START, Rollout, answers_in, calls_in, events_in, import_into

ESCALATED = {"sandbox_permissions": "require_escalated", "justification": "May I use the network?"}


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        ("Process exited with code 0\nOutput:\nProcess exited with code 1\n", "ok"),
        ("Chunk ID: 1\nProcess exited with code 127\nOutput:\n", "failed"),
        (json.dumps({"output": "no", "metadata": {"exit_code": 1}}), "failed"),
        ("apply_patch verification failed: no such lines", "failed"),
        ("aborted by user after 3.0s", "interrupted"),
        ('exec_command failed: Rejected("rejected by user")', "rejected"),
        ('{"resources": []}', "ok"),
    ],
)
def test_outcomes(log, out, output, outcome):
    import_into(out, Rollout().calls("c", cmd="make").gets("c", output).save(log))
    assert calls_in(out)["c"]["outcome"] == outcome


def test_a_process_that_exits_later_fails_once_and_under_its_command(log, out):
    rollout = Rollout().calls("polled", cmd="go test").keeps_running("polled", 7)
    rollout.calls("ended", cmd="go vet").keeps_running("ended", 8)
    rollout.calls("never", cmd="go run").keeps_running("never", 9)
    rollout.event("exec_command_end", call_id="ended", exit_code=2, duration={"secs": 9})
    rollout.calls("poll-7", "write_stdin", session_id=7).exits("poll-7", 1, "FAIL")
    rollout.calls("poll-8", "write_stdin", session_id=8).exits("poll-8", 2)
    import_into(out, rollout.save(log))
    assert {id: (c["outcome"], c.get("seconds")) for id, c in calls_in(out).items()} == {
        "polled": ("failed", 1.5),
        "ended": ("failed", 9),
        "never": ("unfinished", 1),
        "poll-7": ("ok", None),
        "poll-8": ("ok", None),
    }


def test_a_patch_names_its_files(log, out):
    patch = "*** Update File: /home/dev/shop/a.go\n+x\n*** Add File: docs/b.md\n+y\n"
    rollout = Rollout(git={"repository_url": "git@example.com:team/store.git"})
    rollout.add(
        "response_item", type="custom_tool_call", name="apply_patch", call_id="p", input=patch
    )
    import_into(out, rollout.gets("p", "Success").save(log))
    call = calls_in(out)["p"]
    assert (call["repo"], call["files"]) == ("store", ["a.go", "docs/b.md"])


def test_an_escalation_has_a_verdict_only_where_the_log_shows_one(log, out):
    rollout = Rollout().calls("ran", cmd="curl x", **ESCALATED).exits("ran", 0)
    rollout.calls("saved", cmd="go test ./a", **ESCALATED).exits("saved", 0)
    rollout.is_told('Approved command prefix saved:\n- ["go", "test"]')
    rollout.calls("covered", cmd="go test ./b", **ESCALATED).exits("covered", 0)
    import_into(out, rollout.save(log))
    answers = answers_in(out)
    assert [answer.get("verdict") for answer in answers.values()] == [None, "accepted", None]
    assert all(answer["one_sided"] for answer in answers.values())
    assert [id for id, call in calls_in(out).items() if "rule_saved" in call] == ["covered"]


def converse(rollout):
    rollout.event("task_started", turn_id="turn-1").calls("c", cmd="ls").exits("c", 0)
    rollout.event("agent_message", message="Shall I go on?").event("task_started", turn_id="turn-2")
    rollout.event("user_message", message="yes")
    return rollout.event("turn_aborted", turn_id="turn-2", reason="interrupted")


def test_a_fork_adds_only_what_is_its_own(tmp_path, out):
    converse(Rollout()).save(tmp_path / "logs" / "z-parent.jsonl")
    fork = Rollout("c-2", start=START + timedelta(hours=1), forked_from_id="c-1")
    converse(fork.add("session_meta", id="c-1")).calls("own", cmd="pwd").exits("own", 0)
    fork.save(tmp_path / "logs" / "a-fork.jsonl")
    import_into(out, "codex", tmp_path / "logs")
    assert [episode["owner_agent_id"] for episode in events_in(out, "episodes")] == ["c-1", "c-2"]
    assert [(a["session"], a["answer"]) for a in events_in(out, "answers")] == [("c-1", "yes")]
    assert len(events_in(out, "vetoes")) == 1


@pytest.mark.parametrize("source", ["exec", {"subagent": "review"}])
def test_a_program_s_prompt_is_no_answer(log, out, source):
    import_into(out, converse(Rollout(source=source)).save(log))
    assert (len(calls_in(out)), answers_in(out)) == (1, {})
