"""Every named result, and `explain`. `service/openapi.py` describes them from the catalogue."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from beliefwax.analytics.catalog import RESULTS, json_columns, named
from beliefwax.analytics.query import Result
from beliefwax.analytics.results.explain import EXPLAIN
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.query_options import as_parameters
from beliefwax.service.errors import Refusal
from beliefwax.service.live import LiveStore
from beliefwax.service.pages import PAGING, Page
from beliefwax.service.parameters import options_of, parse
from beliefwax.service.routes import Live

router = APIRouter(prefix="/v1", tags=["results"])


class Listed(BaseModel):
    name: str
    description: str
    parameters: list[str]


@router.get("/results")
async def list_results() -> list[Listed]:
    """The named results, and what each takes."""
    return [
        Listed(
            name=name,
            description=as_parameters(result.description),
            parameters=list(options_of(result)),
        )
        for name, result in RESULTS.items()
    ]


@router.api_route("/results/{name}", methods=["GET", "HEAD"], include_in_schema=False)
async def result(name: str, request: Request, store: Live) -> Response:
    if name == EXPLAIN.name:
        return await explain(request, store)
    try:
        found = named(name)
    except BeliefwaxError as error:
        raise Refusal(404, str(error)) from None
    return await _page(found, request, store)


@router.api_route("/explain", methods=["GET", "HEAD"], include_in_schema=False)
async def explain(request: Request, store: Live) -> Response:
    if any(len(request.query_params.getlist(name)) != 1 for name in EXPLAIN.filters):
        raise BeliefwaxError("explain is about one belief; give one `agent` and one `place`")
    return await _page(EXPLAIN, request, store)


async def _page(result: Result, request: Request, store: LiveStore) -> Response:
    options = parse(request.query_params, options_of(result) | PAGING)
    page = Page(request, **{name: options.pop(name) for name in PAGING if name in options})
    if result is EXPLAIN:
        options |= {name: options[name][0] for name in EXPLAIN.filters}

    def respond() -> Response:
        rows, warnings = store.answer(result.name, **options)
        return page.of(rows, json_columns(result.name, rows.columns), warnings)

    return await store.compute_for(result, options, respond)
