"""Made-up logs of coding agents, and an import of them in this process."""

import json
from datetime import UTC, datetime, timedelta

from beliefwax.flows.importing.destinations import EventFolder
from beliefwax.flows.importing.importer import Importer
from beliefwax.flows.importing.index import STREAMS, open_index
from beliefwax.flows.importing.selection import select
from beliefwax.producer.importers.privacy import Privacy
from beliefwax.schemas.rules import load_rules
from beliefwax.schemas.verdicts import AnswerReader
from tests.support import write_lines

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
REJECTED = "The user doesn't want to proceed with this tool use. "
_VERDICTS = AnswerReader(load_rules().queen)


class _Log:
    def __init__(self, session, cwd, start):
        self.session, self.cwd, self.lines, self.now = session, str(cwd), [], start

    def tick(self, seconds=1):
        self.now += timedelta(seconds=seconds)
        return self.now.isoformat()

    def save(self, path, lines=slice(None)):
        return write_lines(path, self.lines[lines])


class Transcript(_Log):
    def __init__(self, session="s-1", cwd="/home/dev/shop", start=START):
        super().__init__(session, cwd, start)

    def add(self, kind, content, seconds=1, **more):
        uuid = f"{self.session}-{len(self.lines)}"
        line = {"type": kind, "sessionId": self.session, "cwd": self.cwd, "uuid": uuid}
        message = {"role": kind, "content": content}
        self.lines.append(line | {"timestamp": self.tick(seconds), "message": message} | more)
        return self

    def says(self, text):
        return self.add("assistant", [{"type": "text", "text": text}])

    def hears(self, text, **more):
        return self.add("user", text, **more)

    def calls(self, id, tool, **given):
        return self.add("assistant", [{"type": "tool_use", "id": id, "name": tool, "input": given}])

    def gets(self, id, output="done", error=False, **more):
        block = {"type": "tool_result", "tool_use_id": id, "content": output, "is_error": error}
        return self.add("user", [block], **more)

    def runs(self, id, command, output="done", error=False):
        return self.calls(id, "Bash", command=command).gets(id, output, error)


class Rollout(_Log):
    def __init__(self, session="c-1", cwd="/home/dev/shop", start=START, **meta):
        super().__init__(session, cwd, start)
        self.add("session_meta", id=session, cwd=self.cwd, **meta)

    def add(self, kind, **payload):
        self.lines.append({"timestamp": self.tick(), "type": kind, "payload": payload})
        return self

    def event(self, kind, **payload):
        return self.add("event_msg", type=kind, **payload)

    def calls(self, id, tool="exec_command", **given):
        call = {"name": tool, "call_id": id, "arguments": json.dumps(given)}
        return self.add("response_item", type="function_call", **call)

    def gets(self, id, output):
        return self.add("response_item", type="function_call_output", call_id=id, output=output)

    def exits(self, id, code, output=""):
        status = f"Wall time: 0.5 seconds\nProcess exited with code {code}"
        return self.gets(id, f"{status}\nOutput:\n{output}")

    def keeps_running(self, id, process):
        status = f"Wall time: 1.0 seconds\nProcess running with session ID {process}"
        return self.gets(id, f"{status}\nOutput:\n")

    def is_told(self, text):
        content = [{"type": "input_text", "text": text}]
        return self.add("response_item", type="message", role="developer", content=content)


def telemetry(name, second, **attributes):
    """One OTLP export of one record."""
    time = (START + timedelta(seconds=second)).isoformat()
    attributes |= {"event.name": name, "event.timestamp": time, "session.id": "s-1"}
    pairs = [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"attributes": pairs}]}]}]}


def import_into(folder, *arguments, keep_text=True, engineer=None):
    """Gives the import's totals."""
    destination = EventFolder(folder)
    with open_index(destination.index_file, Privacy(_VERDICTS, keep_text)) as index:
        importer = Importer(select(list(map(str, arguments))), destination, index, engineer)
        importer.catch_up()
    return importer.totals


def events_in(folder, stream):
    files = sorted(folder.glob(f"{stream}*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def every_event(folder):
    return [(stream, event) for stream in STREAMS for event in events_in(folder, stream)]


def calls_in(folder):
    """Each call's latest details."""
    episodes = sorted(events_in(folder, "episodes"), key=lambda episode: episode.get("tick", 0))
    return {episode["episode_id"]: episode["details"] for episode in episodes}


def answers_in(folder):
    """Each question as it was last sent."""
    return {answer["id"]: answer for answer in events_in(folder, "answers")}
