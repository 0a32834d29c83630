"""Writes a week of made-up Claude Code and Codex logs, for trying `beliefwax import`.

python examples/agent_logs.py logs
"""

import json
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

Line = dict[str, Any]

REPOSITORY = "/home/dev/shop"
MONDAY = datetime(2026, 3, 2, 9, tzinfo=UTC)
REPLIES = ("yes", "no, keep the old endpoint", "go ahead", "no, ask the payments team", "yes")


def claude_code(session: str, reply: str) -> Iterator[Line]:
    """The agent looks for the linter's settings under a wrong name, and later asks a question."""
    turns: list[tuple[str, Any]] = []
    for name, is_missing in (("lint.yml", True), ("lint.yaml", False)):
        call, given = f"{session}-{name}", {"file_path": f"{REPOSITORY}/{name}"}
        output = {"content": "File does not exist." if is_missing else "", "is_error": is_missing}
        turns += [
            ("assistant", [{"type": "tool_use", "id": call, "name": "Read", "input": given}]),
            ("user", [{"type": "tool_result", "tool_use_id": call, **output}]),
        ]
    turns += [("assistant", "Shall I remove the old endpoint?"), ("user", reply)]
    for number, (role, content) in enumerate(turns):
        line = {"type": role, "sessionId": session, "uuid": f"{session}-{number}"}
        yield line | {"cwd": REPOSITORY, "message": {"role": role, "content": content}}


def codex(session: str) -> Iterator[Line]:
    """The agent asks to leave its sandbox each time that it runs the tests."""
    yield {"type": "session_meta", "payload": {"id": session, "cwd": REPOSITORY}}
    arguments = json.dumps({"cmd": "go test ./...", "sandbox_permissions": "require_escalated"})
    for number in range(3):
        for payload in (
            {"type": "function_call", "name": "exec_command", "arguments": arguments},
            {"type": "function_call_output", "output": "Process exited with code 0\nOutput:\nok"},
        ):
            yield {"type": "response_item", "payload": payload | {"call_id": f"{session}-{number}"}}


def write(path: Path, lines: Iterator[Line], start: datetime) -> None:
    with path.open("w") as file:
        for number, line in enumerate(lines):
            time = start + timedelta(minutes=2 * number)
            print(json.dumps(line | {"timestamp": time.isoformat()}), file=file)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for day, reply in enumerate(REPLIES):
        start = MONDAY + timedelta(days=day)
        write(folder / f"claude-{day}.jsonl", claude_code(f"claude-{day}", reply), start)
        write(folder / f"codex-{day}.jsonl", codex(f"codex-{day}"), start)
