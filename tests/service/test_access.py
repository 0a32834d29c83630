def test_a_foreign_host_is_refused(client):
    assert client.get("/healthz").json() == {"status": "ok"}
    assert client.get("/healthz", headers={"Host": "rebound.example"}).status_code == 403
    assert "openapi" in client.get("/nothing").json()["error"]
