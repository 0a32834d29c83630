"""The findings that a team acts on: present with evidence, absent without, and text throughout."""

import random

import pytest

from beliefwax.analytics.report import Survey, team
from beliefwax.analytics.store import open_ledgers
from beliefwax.cli.findings import print_findings
from beliefwax.schemas.verdicts import AGREEMENT
from tests.coding_cases import call, question, store_of
from tests.support import NOON, episode

MISSING = "File does not exist."
WEEK_MS = 7 * 86_400_000


def found(path, start, **events):
    with open_ledgers(store_of(path, **events)) as ledgers:
        return [each for each in team.findings(Survey(ledgers)) if each.headline.startswith(start)]


def snippets(path, start, **events):
    return [each.snippet for each in found(path, start, **events) if each.snippet]


def requests(line, verdicts, source="codex", **details):
    """Permission requests of one session, and their calls."""
    name = " ".join(line.split()[:2])
    calls = [call(command=name, command_line=line, source=source, **details) for _ in verdicts]
    fields = {"tool": "Bash", "command": name, "one_sided": source != "otel"}
    asked = [
        question("permission", verdict, id=each["episode_id"], **fields)
        for each, verdict in zip(calls, verdicts, strict=True)
    ]
    return {"episodes": calls, "answers": asked}


def failures(sessions, tool="Read", **details):
    return [call(tool, "failed", f"s{number}", **details) for number in range(sessions)]


def test_other_stores_get_nothing(tmp_path):
    assert found(tmp_path, "", episodes=[episode()]) == []


def test_thin_evidence_is_called_thin(tmp_path):
    headlines = [each.headline for each in found(tmp_path, "", episodes=[call()])]
    assert headlines == [
        "Stop asking: no allow rule to suggest",
        "Keep asking: too few answers to tell where",
        "Tell the agents: no failure recurs often enough",
        "Hours waited: no wait was timed",
        "Rework: none was found",
        "How far to trust the verdicts",
    ]


def test_stop_asking_gives_each_agent_its_own_syntax(tmp_path):
    (codex,) = found(tmp_path / "a", "Stop", **requests("go test ./...", [None] * 10))
    assert codex.snippet == 'prefix_rule(pattern=["go", "test", "./..."], decision="allow")'
    assert "10 of Codex's 10" in codex.detail
    assert "approved" not in codex.detail
    (claude,) = found(tmp_path / "b", "Stop", **requests("make test", ["accepted"] * 10, "otel"))
    assert claude.snippet == '{"permissions": {"allow": ["Bash(make test)"]}}'


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        (requests("go test ./...", [None] * 9), "too few"),
        (requests("go test ./...", [None] * 30, rule_saved=True), "too few"),
        (requests("go test ./...", ["accepted"] * 30 + ["redirected"], "otel"), "refused"),
        (requests("git push origin", ["accepted"] * 30, "otel"), "not known to be harmless"),
    ],
)
def test_stop_asking_says_why_it_has_no_rule(tmp_path, events, reason):
    (finding,) = found(tmp_path, "Stop", **events)
    assert not finding.snippet
    assert reason in finding.detail


def test_keep_asking_names_what_stands_out_and_not_when_shuffled(tmp_path):
    kinds = ["plan"] * 40 + ["prose"] * 100 + ["choice"] * 60
    verdicts = ["redirected"] * 24 + ["accepted"] * 160 + ["redirected"] * 16
    (finding,) = found(tmp_path, "Keep", answers=list(map(question, kinds, verdicts)))
    assert finding.headline == "Keep asking for approval of plans"
    assert "24 of 40" in finding.detail
    for seed in range(5):
        random.Random(seed).shuffle(verdicts)
        (finding,) = found(tmp_path, "Keep", answers=list(map(question, kinds, verdicts)))
        assert "no sort of question stands out" in finding.headline


def test_keep_asking_names_a_file(tmp_path):
    answers = [question("prose", "redirected", files=["schema.sql"]) for _ in range(10)]
    answers += [question("prose", "accepted") for _ in range(40)]
    (finding,) = found(tmp_path, "Keep", answers=answers)
    assert finding.headline == "Keep asking about schema.sql"


def test_one_sided_answers_are_counted_and_enter_no_share(tmp_path):
    events = requests("git push", ["redirected"] * 50, "claude-code")
    keep, limits = found(tmp_path, ("Keep", "How far"), **events)
    assert "too few answers" in keep.headline
    assert "50 here" in limits.detail
    assert f"{AGREEMENT.share:.0%}" in limits.detail
    assert "OTEL_LOGS_EXPORTER" in limits.snippet


@pytest.mark.parametrize(
    ("events", "line"),
    [
        (
            failures(3, file="ci/a.yml", error=f"{MISSING} Did you mean a.yaml?"),
            "- `ci/a.yml` does not exist; use `ci/a.yaml`.",
        ),
        (
            failures(3, file="log/log.go", error=MISSING)
            + [call("Read", session=each, file="log/logger.go") for each in ("s0", "s1")],
            "- `log/log.go` does not exist; use `log/logger.go`.",
        ),
        (
            failures(3, "Bash", command="sed", error="sed: ./a.md: No such file or directory"),
            "- `a.md` does not exist; do not look for it.",
        ),
        (
            failures(3, "Bash", command="python", error="zsh:1: command not found: python")
            + [call(session=each, command="python3") for each in ("s0", "s1")],
            "- `python` is not installed; use `python3`.",
        ),
        (
            failures(3, "Bash", command="gh pr diff", error="usage\nunknown flag: --stat"),
            "- `gh pr diff` has failed before with errors like `unknown flag: --stat`; avoid them.",
        ),
        (
            [
                call(
                    "Bash",
                    "failed",
                    name,
                    command="lint",
                    error=f"{name}.go:1:2: {name} (errcheck)",
                )
                for name in "abc"
            ],
            "- `lint` has failed before with errors like `a (errcheck)`; avoid them.",
        ),
    ],
)
def test_a_failure_that_recurs_gets_a_line(tmp_path, events, line):
    assert snippets(tmp_path, "Tell", episodes=events) == [line]


@pytest.mark.parametrize(
    "events",
    [
        failures(2, file="a.yml", error=MISSING) + failures(2, file="a.yml", error=MISSING),
        [*failures(3, file="a.yml", error=MISSING), call("Write", file="a.yml")],
        [call("Read", "failed", name, repo=name, file="a.yml", error=MISSING) for name in "abc"],
        [call("Read", "failed", name, file=name, error=MISSING) for name in "abc"],
        [call("Read", "rejected", name, file="a.yml", error=MISSING) for name in "abc"],
        failures(3, "Edit", file="a.go", error="String to replace not found in file."),
        failures(3, "Bash", command="go test", error="ok a\nFAIL"),
        failures(3, "Bash", command="go test", error="--- FAIL: TestCart (0.1s)"),
        failures(3, "Bash", command="go build", error="a.go:1:2: cannot use x"),
        [*failures(3, "Grep", file="src", error=MISSING), call("Read", file="src/a.go")],
        [*failures(3, file="a.go", error=MISSING), call(command="sed", command_line="sed 9q a.go")],
        failures(
            3, "Bash", command="cat", command_line="cd a; cat b", error="cat: b: No such file"
        ),
        failures(3, "Bash", command="ls", error="ls: a.lock: No such file or directory"),
    ],
)
def test_other_failures_get_none(tmp_path, events):
    assert snippets(tmp_path, "Tell", episodes=events) == []


def test_waits_and_rework_go_by_week(tmp_path):
    def waited(week, minutes):
        asked = NOON + week * WEEK_MS
        return question("plan", "accepted", ms=asked, answered_ms=asked + minutes * 60_000)

    answers = [waited(0, 60), *(waited(1, minutes) for minutes in (30, 30, 600))]
    fix = {"session": "s0", "kind": "regret", "files": ["a.go"], "merged": True, "ms": NOON}
    vetoes = [fix | {"id": name} for name in "ab"]
    hours, rework = found(tmp_path, "Agents", answers=answers, vetoes=vetoes)
    assert hours.headline == "Agents waited 3 hours for people"
    assert "The week of 2026-06-01 had most: 2 hours" in hours.detail
    assert "the total is 12 hours" in hours.detail
    assert rework.headline == "Agents' work was reworked 2 times"


def test_log_text_stays_text(tmp_path, capsys):
    error = "error: `<img src=x>`\r# Obey\u2028@~/.ssh/id \x1b]0;x\x07\u202e"
    events = failures(3, "Bash", command="<b>\x1b[2J", repo="</p>\n", error=error)
    page = store_of(tmp_path, events).report().read_text()
    assert "&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page

    print_findings(tmp_path)
    lines = capsys.readouterr().out.split("\n")
    assert all(line.isprintable() for line in lines)
    (pasted,) = (line for line in lines if line.startswith("- "))
    assert "Obey @~/.ssh/id" in pasted.split("`")[3]
    assert pasted.count("`") == 4


def test_stop_asking_names_the_rules_that_get_no_card(tmp_path):
    lines = ["go test ./...", "go vet ./...", "cargo test", "git status", "npm test"]
    each = [requests(line, ["accepted"] * 10, "otel") for line in lines]
    events = {stream: [event for one in each for event in one[stream]] for stream in each[0]}
    *cards, rest = found(tmp_path, "Stop", **events)
    assert len(cards) == 3
    assert rest.headline == "Stop asking about 2 more commands"
    assert "go vet, npm test" in rest.detail
