"""A stand-in for an OpenAI-compatible server, on a real socket, that fails as it is told to."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

KEY = "made-up-key/4f9c2a7d1b"


class Status(NamedTuple):
    code: int
    message: str = "no"


class CutShort(str):
    pass


HANG = object()


def exchange(number, agent="ada", **changes):
    return {
        "id": f"x-{number}",
        "agent": agent,
        "prompt": f"Note {number} about the boiler",
        "response": "Noted.",
        "memoryAction": "model_update",
        "memoryTargets": [{"name": "Boiler", "type": "object"}],
        **changes,
    }


def counting(given):
    """Adds one to the count that it is shown, so a lost, repeated or unseen exchange tells."""
    known = next((m for m in given.get("existingModel", ()) if m["entity"] == "Boiler"), {})
    delta = {
        "entity": "Boiler",
        "modelId": known.get("modelId"),
        "summary": {"userIntent": given["prompt"]},
        "additions": {"attributes": [{"key": "count", "value": count_in(known) + 1}]},
    }
    return json.dumps({"deltas": [delta], "sessionAction": given["prompt"]})


def count_in(model):
    return model.get("attributes", {}).get("count", 0)


class StandIn:
    """Gives what is in `script` first: text, a `Status`, `HANG`, or None for the usual reply."""

    def __init__(self):
        self.script, self.requests, self.keys = deque(), [], []
        self.hanging, self._closing = threading.Event(), threading.Event()
        handler = type("Handler", (_Handler,), {"stand_in": self})
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def given(self):
        """What each request showed the model."""
        return [json.loads(request["messages"][1]["content"]) for request in self.requests]

    def answer(self, request, key):
        self.requests.append(request)
        self.keys.append(key)
        step = self.script.popleft() if self.script else None
        if step is HANG:
            self.hanging.set()
            self._closing.wait()
            return None
        if isinstance(step, Status):
            return step.code, {"error": {"message": step.message}}
        text = counting(json.loads(request["messages"][1]["content"])) if step is None else step
        message = {"role": "assistant", "content": text}
        why = "length" if isinstance(text, CutShort) else "stop"
        return 200, {"choices": [{"index": 0, "message": message, "finish_reason": why}]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if answer := self.stand_in.answer(request, self.headers["Authorization"]):
            body = json.dumps(answer[1]).encode()
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Retry-After-Ms", "10")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
