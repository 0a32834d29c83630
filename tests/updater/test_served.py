"""The updater behind a real server: its route, and the command that goes through it."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

from tests.serving import serving
from tests.support import beliefwax, wait_for, write_lines
from tests.updater.stand_in import HANG, KEY, Status, exchange


def count_of(server, agent="ada"):
    return sum(row["attributes"]["count"] for row in server.result("memories", agent=agent))


def test_posted_exchanges_are_applied_once_through_faults_and_a_kill(model, tmp_path):
    store = tmp_path / "out"
    with serving(store, "--retries", 0) as server, ThreadPoolExecutor(4) as pool:

        def post(body):
            return server.http.post("/v1/distill", json=body)

        replies = [reply.json() for reply in pool.map(post, map(exchange, range(3)))]
        assert [reply["outcome"] for reply in replies] == ["distilled"] * 3
        assert replies[0]["record"]["deltas"][0]["entity"] == "Boiler" and count_of(server) == 3
        assert post(exchange(1)).json()["outcome"] == "duplicate"
        assert "prompt: missing" in post({"agent": "ada"}).json()["error"]

        model.script += ["no", "no", None, Status(429, KEY)]
        failed = post(exchange(3))
        assert failed.status_code == 422 and "neither reply fitted" in failed.json()["error"]
        assert post(exchange(3)).json()["outcome"] == "distilled"
        limited = post(exchange(4))
        assert limited.status_code == 503 and KEY not in limited.text + server.log.read_text()

        model.script += [None, HANG]  # the one that waits goes first
        pool.submit(post, exchange(5))
        assert model.hanging.wait(90) and count_of(server) == 5
        server.stop(signal.SIGKILL)

    with serving(store) as server:
        wait_for(lambda: count_of(server) == 6)
        given = write_lines(tmp_path / "x.jsonl", map(exchange, range(8)))
        said = beliefwax("distill", given, "--store", store).stderr
        assert "Distilled 2 exchanges; 6 given before" in said and count_of(server) == 8
        assert len(model.requests) == 8 + 4
        (block,) = server.result("recall", agent="ada", text="the boiler's count", budget=200)
        assert "count = 8" in block["text"]
        assert "/v1/distill" in json.loads(server.http.get("/openapi.json").text)["paths"]
