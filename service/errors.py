"""Every refusal has one shape: a status, and `{"error": "the cause and the way out"}`."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.query_options import as_parameters
from beliefwax.schemas.wording import shortened


class Refusal(BeliefwaxError):
    """An error with a status of its own. Any other `BeliefwaxError` is a 400."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


class Error(BaseModel):
    error: str


def refusals(meanings: Mapping[int, str]) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`, so that OpenAPI lists them."""
    return {status: {"model": Error, "description": text} for status, text in meanings.items()}


def error_response(
    status: int, message: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    text = message.encode(errors="replace").decode()  # it may quote half a surrogate pair
    return JSONResponse({"error": text}, status, headers)


def handle_errors(app: FastAPI) -> None:
    for kind in (BeliefwaxError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, error: Exception) -> JSONResponse:
    match error:
        case Refusal():
            return error_response(error.status, public(request.app, error), error.headers)
        case BeliefwaxError():
            return error_response(400, public(request.app, error))
        case RequestValidationError():
            first = error.errors()[0]
            place = shortened(".".join(map(str, first["loc"])), 120)
            return error_response(400, f"{place}: {first['msg']}")
        case HTTPException():
            hint = "; /openapi.json lists the routes" * (error.status_code in (404, 405))
            return error_response(error.status_code, f"{error.detail}{hint}", error.headers)
    return error_response(500, "the server failed; its log has the cause")


def public(app: FastAPI, error: Exception) -> str:
    """Its message as a caller should read it: no path of ours, and no flag."""
    return as_parameters(app.state.store.without_paths(str(error)))
