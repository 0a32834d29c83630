import csv
import io
import json
from datetime import timedelta

import polars as pl
import pyarrow as pa
import pytest
from fastapi.testclient import TestClient
from polars.testing import assert_frame_equal

from beliefwax.analytics import Store
from beliefwax.analytics.catalog import RESULTS
from beliefwax.service import pages
from beliefwax.service.app import build_app
from beliefwax.service.live import LiveStore
from tests.model_cases import run
from tests.support import episode


@pytest.fixture(scope="module")
def paths(client):
    return client.get("/openapi.json").json()["paths"]


def frame(client, path, **parameters):
    reply = client.get(path, params=parameters, headers={"Accept": pages.MEDIA_TYPES["arrow"]})
    assert reply.status_code == 200, reply.text
    return pl.DataFrame(pa.ipc.open_stream(reply.content).read_all())


def warnings(reply):
    return json.loads(reply.headers.get("beliefwax-warnings", "[]"))


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_is_as_openapi_describes_it(client, paths, name):
    operation = paths[f"/v1/results/{name}"]["get"]
    rows = operation["responses"]["200"]["content"]["application/json"]["schema"]
    header = client.get(f"/v1/results/{name}?format=csv").text.partition("\n")[0]
    assert header.split(",") == list(rows["items"]["properties"])
    taken = {f"--{each['name'].replace('_', '-')}" for each in operation["parameters"]}
    assert taken == {*RESULTS[name].flags, "--format", "--limit", "--offset"}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("beliefs", {"agent": ["agent-1", "agent-2"], "as_of_tick": 40}),
        ("yield", {"by": "week,engineer", "alpha": 0.25}),
        ("whereabouts", {"chain": "agent-1,agent-2", "why": True}),
        ("whereabouts", {"chain": ["agent-1", "agent-2"]}),
        ("recall", {"agent": "agent-1", "text": "what is broken", "budget": 900}),
    ],
)
def test_parameters_are_the_options_of_the_command(client, shared_store, name, options):
    expected = Store(shared_store).query(name, **options)
    assert expected.height
    assert_frame_equal(frame(client, f"/v1/results/{name}", **options), expected)


def test_explain(client, shared_store):
    store = Store(shared_store)
    belief = store.beliefs().select("agent", "place").row(0, named=True)
    assert_frame_equal(frame(client, "/v1/explain", **belief), store.explain(**belief))
    by_tag = client.get("/v1/explain", params=belief | {"by": "tag"}).json()
    assert_frame_equal(pl.DataFrame(by_tag), store.explain(**belief, by="tag"), check_dtypes=False)


def test_a_zone_may_be_typed_with_its_plus(client, shared_store):
    when = Store(shared_store).ledger("belief_updates")["time"].sort()[20]
    typed = (when + timedelta(hours=2)).strftime("%Y-%m-%dT%H:%M:%S.%f+02:00")
    counted = client.head(f"/v1/results/beliefs?as_of={typed}").headers["x-total-count"]
    assert int(counted) == Store(shared_store).beliefs(as_of=when).height <= 30


def test_links_lead_through_every_row_once(client):
    everything, found = client.get("/v1/results/beliefs").json(), []
    address = "/v1/results/beliefs?limit=7"
    while address:
        reply = client.get(address)
        assert reply.headers["x-total-count"] == str(len(everything))
        found += reply.json()
        address = reply.links.get("next", {}).get("url")
    assert len(found) > 14
    assert found == everything
    assert client.get(f"/v1/results/beliefs?offset={2**63 - 1}").json() == []


@pytest.mark.parametrize(("limit", "value"), [("DEFAULT_PAGE_ROWS", 3), ("MAX_PAGE_BYTES", 400)])
def test_a_page_that_is_cut_unasked_says_so(client, monkeypatch, limit, value):
    monkeypatch.setattr(pages, limit, value)
    reply = client.get("/v1/results/beliefs")
    given, total = len(reply.json()), reply.headers["x-total-count"]
    assert 1 < given < int(total)
    assert warnings(reply) == [f"Rows 1 to {given} of {total}; offset={given} gives the next."]


def test_a_warning_goes_to_its_caller_and_not_to_the_log(client, caplog):
    reply = client.get("/v1/results/best", params={"agent": "agnet-1\r\n✓"})
    assert reply.json() == []
    assert warnings(reply)[0].startswith("no agent is called `agnet-1")
    assert not warnings(client.get("/v1/results/best?agent=agent-1"))
    assert not [record for record in caplog.records if record.name.startswith("beliefwax")]


def test_names_stay_text_in_every_format(tmp_path):
    names = ['=HYPERLINK("x")', "-1", 'a,"b"\nc', "007", "שלום & +"]
    run(tmp_path, "episodes", [episode(location_id=name, episode_id=name) for name in names])
    client = TestClient(build_app(LiveStore(tmp_path)), base_url="http://localhost")

    def get(**options):
        return client.get("/v1/results/beliefs", params={"place": names}, **options)

    assert [row["place"] for row in get().json()] == sorted(names)
    as_csv = get(headers={"Accept": "application/json;q=0.5, text/csv"})
    cells = [row["place"] for row in csv.DictReader(io.StringIO(as_csv.text))]
    assert cells == ["'" * (name[0] in "=-") + name for name in sorted(names)]
    assert get(headers={"Accept": "image/png"}).status_code == 406


@pytest.mark.parametrize(
    ("address", "status", "error"),
    [
        ("results/belief", 404, "no result is called `belief`; did you mean beliefs"),
        ("sql?statement=SELECT+1", 404, "Not Found; /openapi.json lists the routes"),
        ("results/yield?rules=rules.toml", 400, "no parameter is called `rules` here; use"),
        ("results/yield?output=x", 400, "no parameter is called `output`"),
        ("results/beliefs?as-of=yesterday", 400, "as_of: `yesterday` is not ISO 8601"),
        ("results/beliefs?as_of_tick=1.5", 400, "as_of_tick: expected a whole number, not `1.5`"),
        ("results/beliefs?as_of_tick=1&as_of_tick=2", 400, "as_of_tick: given 2 times"),
        ("results/places?every=5", 400, "every spaces the rows of a trend over ticks; add by=tick"),
        ("results/yield?alpha=nan", 400, "alpha: expected a number"),
        ("results/beliefs?limit=100001", 400, "limit: expected 0 to 100,000"),
        ("results/beliefs?format=xml", 400, "format: expected json"),
        pytest.param(
            "results/best?" + "agent=a&" * 1001, 400, "over the limit of 1,000", id="many"
        ),
        ("explain?agent=agent-1", 400, "explain is about one belief"),
        ("explain?agent=--agent&place=x", 400, "no agent is called `--agent`"),
    ],
)
def test_an_error_names_the_parameter(client, address, status, error):
    reply = client.get(f"/v1/{address}")
    assert reply.status_code == status
    assert reply.json()["error"].startswith(error)
