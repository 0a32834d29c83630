import json
from collections import Counter

import pytest

from tests.importing.logs import (
    REJECTED,
    Transcript,
    calls_in,
    events_in,
    every_event,
    import_into,
    telemetry,
)
from tests.support import Operator, write_lines


def decision(id, verdict, source):
    fields = {"tool_name": "Bash", "tool_use_id": id, "decision": verdict, "source": source}
    return telemetry("tool_decision", 1, **fields)


def result(id, success):
    fields = {"tool_name": "Bash", "tool_use_id": id, "success": success, "duration_ms": "1500"}
    given = json.dumps({"bash_command": "go", "full_command": "go test ./..."})
    return telemetry("claude_code.tool_result", 3, tool_parameters=given, **fields)


EXPORTS = [
    decision("yes", "accept", "user_temporary"),
    result("yes", "false"),
    decision("rule", "accept", "config"),
    result("rule", "true"),
    decision("no", "reject", "user_reject"),
    decision("hook", "reject", "hook"),
    decision("stop", "reject", "user_abort"),
    telemetry("user_prompt", 9, prompt="private"),
]


def test_only_a_person_s_decision_is_an_answer(log, out):
    import_into(out, "otel", write_lines(log, EXPORTS))
    answers = {a["id"]: (a["verdict"], a.get("command")) for a in events_in(out, "answers")}
    assert answers == {
        "yes": ("accepted", "go test"),
        "no": ("redirected", None),
        "stop": ("redirected", None),
    }
    calls = calls_in(out)
    assert Counter(call["outcome"] for call in calls.values()) == Counter(
        failed=1, ok=1, rejected=2, denied=1
    )
    assert calls["yes"]["seconds"] == 1.5


def test_an_indented_export_is_read(log, out):
    import_into(out, write_lines(log, [json.dumps(result("a", "true"), indent=2).encode()]))
    assert list(calls_in(out)) == ["a"]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_transcript_of_the_same_session_doubles_nothing(tmp_path, out, order):
    transcript = Transcript().runs("yes", "go test ./...").runs("stop", "rm x", REJECTED, True)
    transcript.hears("[Request interrupted by user for tool use]").hears("no, keep it")
    logs = [transcript.save(tmp_path / "a.jsonl"), write_lines(tmp_path / "b.jsonl", EXPORTS)]
    for index in order:
        import_into(out, logs[index])
    assert (len(events_in(out, "episodes")), len(events_in(out, "vetoes"))) == (5, 1)
    lines = Counter()
    for row in Operator().feed_mixed(every_event(out)).rows["queen_lines"]:
        lines[row["line"]] += row["sign"]
    assert +lines == Counter(raised=3, no=2, stamp=1)
