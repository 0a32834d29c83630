import pytest

from beliefwax.analytics.catalog import RESULTS


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_has_the_columns_that_openapi_lists(client, document, name):
    listed = document["paths"][f"/v1/results/{name}"]["get"]["responses"]["200"]["content"]
    columns = listed["application/json"]["schema"]["items"]["properties"]
    reply = client.get(f"/v1/results/{name}", params={"format": "csv"})
    assert reply.text.partition("\n")[0].split(",") == list(columns)


@pytest.fixture(scope="module")
def document(client):
    return client.get("/openapi.json").json()
