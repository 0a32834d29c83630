import gzip
import json
from datetime import timedelta

import pytest

from beliefwax.producer.importers.shell import short_name
from tests.importing.logs import (
    REJECTED,
    START,
    Transcript,
    answers_in,
    calls_in,
    events_in,
    import_into,
)
from tests.support import write_lines

PLAN = "# Plan\n\nSplit src/cart.py in two."


def choice(text, *labels):
    return {"question": text, "options": [{"label": label} for label in labels]}


def test_a_call_becomes_an_episode_about_its_tool_and_command(log, out):
    transcript = Transcript().calls("t1", "Bash", command="cd api && go test ./...")
    transcript.gets("t1", "Exit code 2\nFAIL cart", error=True, seconds=4).save(log)
    import_into(out, log, engineer="team-a")
    (episode,) = events_in(out, "episodes")
    assert (episode["owner_agent_id"], episode["tags"]) == ("s-1", ["tool_failed"])
    assert (episode["location_id"], episode["target_id"]) == ("tool:Bash", "command:go test")
    assert episode["details"] == {
        "source": "claude-code",
        "session": "s-1",
        "repo": "shop",
        "engineer": "team-a",
        "tool": "Bash",
        "outcome": "failed",
        "command": "go test",
        "command_line": "cd api && go test ./...",
        "summary": "cd api && go test ./...",
        "seconds": 4.0,
        "exit_code": 2,
        "error": "FAIL cart",
    }


def test_only_a_true_error_is_a_failure(log, out):
    errors = {
        "failed": "<tool_use_error>File does not exist.</tool_use_error>",
        "rejected": REJECTED,
        "interrupted": "[Request interrupted by user for tool use]",
        "denied": "Permission to use Bash with command ls has been denied.",
        "cancelled": "<tool_use_error>Sibling tool call errored</tool_use_error>",
    }
    transcript = Transcript()
    for outcome, text in errors.items():
        transcript.runs(outcome, "ls", text, error=True)
    import_into(out, transcript.save(log))
    calls = calls_in(out)
    assert {id: call["outcome"] for id, call in calls.items()} == {name: name for name in errors}
    assert [id for id, call in calls.items() if "error" in call] == ["failed"]
    assert list(answers_in(out)) == ["rejected"]


@pytest.mark.parametrize(
    ("cwd", "path"),
    [
        ("/home/dev/shop", "/home/dev/shop/src/cart.py"),
        ("/home/dev/shop/.worktrees/a/b", "/home/dev/shop/.worktrees/a/b/src/cart.py"),
        ("C:\\Users\\dev\\shop", "C:\\Users\\dev\\shop\\src\\cart.py"),
    ],
)
def test_a_file_has_one_name_in_every_clone(log, out, cwd, path):
    import_into(out, Transcript(cwd=cwd).calls("t", "Read", file_path=path).gets("t").save(log))
    assert events_in(out, "episodes")[0]["target_id"] == "file:shop/src/cart.py"


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("env GOCACHE=/tmp/x go test -run X ./...", "go test"),
        ('A="b c" timeout 30s ./scripts/check.sh | tail', "check.sh"),
        ("# why\ngit -C /repo commit -m 'a; b'", "git commit"),
        ("npm run lint:fix", "npm run lint:fix"),
        ("gh api repos/a/b", "gh api"),
        ("python3 -m pytest -q", "python3 -m pytest"),
        ("grep -r todo src", "grep"),
        ("echo <<EOF\nrm -rf x\nEOF", "echo"),
        ("", None),
    ],
)
def test_short_names(line, name):
    assert short_name(line) == name


def test_choices(log, out):
    cache, name = choice("Cache?", "Redis (Recommended)", "None"), choice("Name?", "a", "b")
    transcript = Transcript()
    for id, parts, given in [
        ("one", [cache], {"Cache?": "None"}),
        ("two", [name, cache], {"Name?": "a", "Cache?": "None"}),
    ]:
        transcript.calls(id, "AskUserQuestion", questions=parts)
        transcript.gets(id, toolUseResult={"answers": given})
    import_into(out, transcript.save(log))
    one, two = events_in(out, "answers")
    assert (one["proceeds"], one["answer"]) == ("Redis (Recommended)", "None")
    assert "verdict" not in one  # the store's own rules read it
    assert (two["question"], two["verdict"]) == ("Name?\nCache?", "redirected")


def test_a_rejection_takes_its_feedback_or_the_next_typed_message(log, out):
    transcript = Transcript().runs("a", "make", f"{REJECTED}the user said:\nuse just", error=True)
    transcript.runs("b", "rm x", REJECTED, error=True).hears("[Request interrupted by user]")
    transcript.hears("<local-command-stdout>x").hears("A skill", isMeta=True).hears("keep it")
    import_into(out, transcript.save(log))
    said = [(a["question"], a["answer"], a["one_sided"]) for a in events_in(out, "answers")]
    assert said == [("Allow Bash: make", "use just", True), ("Allow Bash: rm x", "keep it", True)]
    assert [veto["id"] for veto in events_in(out, "vetoes")] == ["interruption:b"]


def test_one_message_does_not_answer_a_choice_and_the_question_after_it(log, out):
    clarify = f"{REJECTED}the user said:\nThe user wants to clarify these questions."
    transcript = Transcript().calls("q", "AskUserQuestion", questions=[choice("Which?")])
    import_into(
        out, transcript.gets("q", clarify, True).says("What is unclear?").hears("all").save(log)
    )
    said = [(a["kind"], a.get("answer"), a.get("dismissed")) for a in events_in(out, "answers")]
    assert said == [("choice", None, "rejected"), ("prose", "all", None)]


def test_a_prose_question_is_the_last_thing_said_in_its_turn(log, out):
    transcript = Transcript().says("Is it here?").runs("t", "ls").hears("hurry")
    transcript.calls("r", "Read", file_path="src/cart.py").gets("r")
    transcript.says("**Shall I split cart.py?**").hears("yes", seconds=60)
    transcript.says("More?").hears("<command-name>/clear</command-name>").hears("new task")
    import_into(out, transcript.save(log))
    (answer,) = events_in(out, "answers")
    assert (answer["kind"], answer["answer"], answer["files"]) == ("prose", "yes", ["src/cart.py"])


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize(("returning", "verdict"), [(PLAN, "accepted"), ("# Another", None)])
def test_a_rejected_plan_that_returns_was_approved(tmp_path, out, order, returning, verdict):
    first = Transcript().calls("p", "ExitPlanMode", plan=PLAN).gets("p", REJECTED, error=True)
    second = Transcript("s-2", start=first.now - timedelta(seconds=1.01))
    second.hears(f"Implement the following plan:\n\n{returning}")
    logs = [first.save(tmp_path / "a.jsonl"), second.save(tmp_path / "b.jsonl")]
    for index in order:
        import_into(out, logs[index])
    answer = answers_in(out)["p"]
    assert (answer["session"], answer.get("verdict")) == ("s-1", verdict)


def test_a_plan_that_was_sent_back_is_not_approved_by_its_next_version(log, out):
    transcript = Transcript().calls("v1", "ExitPlanMode", plan=PLAN).gets("v1", REJECTED, True)
    transcript.hears("add tests").calls("v2", "ExitPlanMode", plan=PLAN).gets("v2", REJECTED, True)
    import_into(out, transcript.hears(f"Implement the following plan:\n\n{PLAN}").save(log))
    assert [answer.get("verdict") for answer in answers_in(out).values()] == [None, "accepted"]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("names", [("a", "a"), ("a", "b")])
def test_a_call_finds_its_result_in_any_order_and_file(tmp_path, out, order, names):
    transcript = Transcript().runs("t", "make", "Exit code 1\nno rule", error=True)
    for index, name in zip(order, names, strict=True):
        import_into(out, write_lines(tmp_path / f"{name}.jsonl", [transcript.lines[index]]))
    (episode,) = events_in(out, "episodes")
    assert [episode["details"][key] for key in ("command", "error", "seconds")] == [
        "make",
        "no rule",
        1,
    ]


def test_copies_under_other_sessions_count_once(tmp_path, out):
    Transcript().runs("a", "ls").save(tmp_path / "logs" / "old.jsonl")
    later = Transcript("s-2", start=START + timedelta(days=1)).runs("a", "ls").runs("b", "ls")
    packed = gzip.compress(later.save(tmp_path / "plain").read_bytes())
    (tmp_path / "logs" / "new.jsonl.gz").write_bytes(packed)
    import_into(out, tmp_path / "logs")
    sessions = [episode["owner_agent_id"] for episode in events_in(out, "episodes")]
    assert sessions == ["s-1", "s-2"]


def test_odd_lines_are_repaired_or_counted(log, out):
    transcript = Transcript().runs("a", "ls").runs("b", "echo \ud83d", "cut \ud83d", error=True)
    transcript.calls("c", "mcp__db__query", command={"sql": 1}).gets("c")
    first, second, *rest = (json.dumps(line).encode() for line in transcript.lines)
    odd = [{"type": "new-kind", "message": 3}, {"type": "user"}, b"{broken", b"[1]", b""]
    write_lines(log, [b"\xef\xbb\xbf" + first + second, *odd, *rest])
    totals = import_into(out, log)
    assert list(calls_in(out)) == ["a", "b", "c"]
    assert totals.skipped_lines == {"new-kind": 1, "not JSON, or not as expected": 3}


def test_a_question_names_files_that_no_call_has_touched_yet(log, out):
    transcript = Transcript()
    question = f"Round in tax.py, e.g. as {transcript.cwd}/src/cart.py does on example.com?"
    options = [{"label": "Yes"}, {"label": "No, in lib/money.py"}]
    transcript.calls("q", "AskUserQuestion", questions=[{"question": question, "options": options}])
    import_into(out, transcript.save(log))
    assert answers_in(out)["q"]["files"] == ["tax.py", "src/cart.py", "lib/money.py"]
