"""A real server does what its OpenAPI document and its page in the docs say."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import checks

from beliefwax.producer.simulator import simulate
from tests.serving import serving
from tests.support import wait_for

PAGE = Path(__file__).parents[2] / "docs" / "http.md"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    simulate(folder / "events", events=1500, agents=6, seed=5)
    with serving(folder / "store", folder / "events") as server:
        wait_for(lambda: server.result("beliefs", agent="agent-1", place="canteen"))
        yield server


def on_the_page(server, pattern):
    text = PAGE.read_text().replace("http://127.0.0.1:8642", server.url)
    found = re.findall(pattern, text, re.MULTILINE | re.DOTALL)
    assert found
    return found


def run(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"AN EXAMPLE IN THE DOCS WAS NOT RUN: {command[0]} not found")
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=90).stdout


def test_the_curl_examples_get_answers(server):
    for address in on_the_page(server, r"^\$ curl (?:-N )?'([^']+)'$"):
        assert len(run("curl", "--fail", "--noproxy", "*", address)) > 50


def test_the_node_example_avoids_the_place_of_a_fight(server):
    [script] = on_the_page(server, r"^```js\n(.*?)^```")
    assert run("node", "--input-type=module", "--eval", script) == "clinic\n"


def test_headers_past_the_limit_are_refused(server):
    with pytest.raises(Exception, match=r"400|431|reset|Broken pipe"):
        server.http.get("/healthz", headers={"X-Long": "a" * 2**20}).raise_for_status()


def test_generated_requests_get_the_answers_that_openapi_describes(server):
    schema = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())
    schema.validate()
    checks.load_all_checks()
    operations, statuses = [each.ok() for each in schema.get_all_operations()], set()
    for operation in operations:

        @given(operation.as_strategy())
        @settings(max_examples=3, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        def conforms(case):
            if case.path == "/v1/changes":
                case.query = (case.query or {}) | {"seconds": 0}
            # A request may fit the schema and not the store, as one for an unknown agent does.
            refusable = [checks.positive_data_acceptance]
            statuses.add(case.call_and_validate(server.url, excluded_checks=refusable).status_code)

        conforms()
    assert len(operations) > 30
    assert {200, 400} <= statuses
