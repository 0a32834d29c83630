import pytest
from fastapi.testclient import TestClient

from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.service.access import Access
from beliefwax.service.app import build_app
from beliefwax.service.live import LiveStore

FULL, READ = "full-token-0123456789", "read-token-0123456789"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def guarded(shared_store):
    app = build_app(LiveStore(shared_store), Access((FULL,), (READ,)))
    return TestClient(app, base_url="http://beliefs.example")


@pytest.fixture(autouse=True)
def no_tokens(monkeypatch):
    for name in ("TOKEN", "TOKEN_FILE", "READ_TOKEN", "READ_TOKEN_FILE"):
        monkeypatch.delenv(f"BELIEFWAX_{name}", raising=False)


@pytest.mark.parametrize(
    "headers",
    [
        *({"Host": host} for host in ("127.0.0.1:8642", "LOCALHOST", "[::1]:80")),
        {"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
    ids=str,
)
def test_this_machine_its_own_pages_and_a_followed_link_are_let_in(client, headers):
    assert client.get("/v1/results", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        *(
            {"Host": host}
            for host in ("rebound.example", "localhost.example", "x@localhost", "0.0.0.0", "[", "")
        ),
        *({"Origin": origin} for origin in ("http://site.example", "null", "http://localhost:3")),
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
    ids=str,
)
def test_a_page_from_elsewhere_reaches_no_route(client, headers):
    for method, path in (("GET", "/v1/results"), ("GET", "/"), ("POST", "/mcp")):
        reply = client.request(method, path, headers=headers)
        assert reply.status_code == 403
        assert reply.json()["error"].startswith(("Host:", "Origin:"))
        assert "access-control-allow-origin" not in reply.headers


def test_with_tokens_only_the_probes_are_open(guarded):
    assert guarded.get("/healthz").status_code == 200
    for path in ("/", "/v1/results", "/openapi.json", "/mcp", f"/v1/results?token={FULL}"):
        assert guarded.get(path).status_code == 401
    for wrong in (f"Bearer {FULL[:-1]}", "Bearer", FULL, "Basic !", "Basic é".encode()):
        reply = guarded.get("/v1/results", headers={"Authorization": wrong})
        assert reply.status_code == 401
        assert FULL[:-1] not in reply.text
    for token in (FULL, READ):
        assert guarded.get("/v1/results", headers=bearer(token)).status_code == 200
        assert guarded.get("/v1/results", auth=("anyone", token)).status_code == 200
    described = guarded.get("/openapi.json", headers=bearer(READ)).json()
    assert described["security"]
    assert described["paths"]["/readyz"]["get"]["security"] == []
    foreign = bearer(FULL) | {"Origin": "http://site.example"}
    assert guarded.get("/v1/results", headers=foreign).status_code == 403


def test_only_a_full_token_as_a_bearer_may_write(guarded):
    def refusal(**options):
        return guarded.post("/v1/events/episodes", json={}, **options).json()["error"]

    assert "this token may only read" in refusal(headers=bearer(READ))
    assert "this token may only read" in refusal(auth=("", FULL))
    assert "this server is --read-only" in refusal(headers=bearer(FULL))


def test_any_address_but_loopback_needs_a_token(monkeypatch, tmp_path):
    assert not Access.from_environment("::1").needs_token
    for host in ("0.0.0.0", "::", "", "192.0.2.7", "beliefs.example"):
        with pytest.raises(BeliefwaxError, match="needs a token"):
            Access.from_environment(host)
    (tmp_path / "tokens").write_text(f"\ufeff{FULL}\r\n{FULL}-next\r\n")
    monkeypatch.setenv("BELIEFWAX_TOKEN_FILE", str(tmp_path / "tokens"))
    monkeypatch.setenv("BELIEFWAX_READ_TOKEN", READ)
    access = Access.from_environment("0.0.0.0")
    assert access == Access((FULL, f"{FULL}-next"), (READ,))
    assert "0123" not in repr(access)


@pytest.mark.parametrize(
    ("variable", "error"),
    [("BELIEFWAX_TOKEN", "16 ASCII characters"), ("BELIEFWAX_TOKEN_FILE", "No such file")],
)
def test_a_bad_token_is_refused_and_not_repeated(monkeypatch, variable, error):
    monkeypatch.setenv(variable, "hunter2")
    with pytest.raises(BeliefwaxError, match=error) as refusal:
        Access.from_environment()
    assert "hunter2" not in str(refusal.value)
