"""A schema registry, and an issuer of OAuth tokens, on loopback."""

import base64
import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID

import fastavro

LOGIN = "reader:open-sesame"
TOKEN = "a-made-up-token"


def _basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        if self.server.is_down:
            self._answer(503, {"error_code": 50301, "message": "down"})
        elif self.headers["Authorization"] not in (_basic(LOGIN), f"Bearer {TOKEN}"):
            self._answer(401, {"error_code": 401, "message": "who?"})
        elif path in self.server.answers:
            self._answer(200, self.server.answers[path])
        else:
            codes = {"/schemas/ids/": 40403, "/subjects/": 40401}
            code = next((code for start, code in codes.items() if path.startswith(start)), 404)
            self._answer(404, {"error_code": code, "message": "no"})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.is_down:
            self._answer(503, {})
        elif self.headers["Authorization"] == _basic(LOGIN):
            self._answer(200, {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600})
        else:
            self._answer(401, {"error": "invalid_client"})

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


class MockRegistry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.is_down = False
        self.answers = {"/schemas/types": ["AVRO", "JSON", "PROTOBUF"]}
        self._registered = 0

    @contextmanager
    def serving(self):
        with self:
            threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
            yield self
            self.shutdown()

    def register(self, schema, subject=None, **more):
        """Gives the frame with the schema's id. Its GUID is the same number."""
        self._registered = number = self._registered + 1
        guid = UUID(int=number)
        answer = {"schema": json.dumps(schema), "id": number, "guid": str(guid), **more}
        self.answers[f"/schemas/ids/{number}"] = self.answers[f"/schemas/guids/{guid}"] = answer
        self.answers[f"/subjects/{subject}/versions/1"] = answer | {"version": 1}
        return b"\0" + number.to_bytes(4)


def record(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": field, "type": kind} for field, kind in fields.items()],
    }


def episode_schema(**changes):
    ids = dict.fromkeys(("episode_id", "owner_agent_id", "location_id"), "string")
    usual = {"tags": {"type": "array", "items": "string"}, "importance": "double"}
    return record("Episode", **ids | usual | {"reliability": "double"} | changes)


def avro(schema, event):
    payload = io.BytesIO()
    fastavro.schemaless_writer(payload, schema, event)
    return payload.getvalue()
