"""/mcp. It keeps no sessions, so a client does not notice when the server restarts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from beliefwax.service.access import require_write
from beliefwax.service.errors import Refusal
from beliefwax.service.mcp import protocol
from beliefwax.service.mcp.tool import Backend

Context = ServerRequestContext[Any, Request]


def _backend(request: Request) -> Backend:
    state = request.app.state
    return Backend(state.store, state.intake, state.distilling)


def _why_read_only(request: Request) -> str | None:
    try:
        require_write(request)
    except Refusal as refusal:
        return str(refusal)
    return "this server is read-only" if request.app.state.intake is None else None


async def _list_tools(context: Context, _: Any) -> types.ListToolsResult:
    assert context.request is not None
    backend = _backend(context.request)
    return protocol.listing(
        (await backend.rules()).places,
        may_write=_why_read_only(context.request) is None,
        has_model=backend.distilling is not None,
    )


async def _call_tool(context: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
    assert context.request is not None
    tool = protocol.tool_named(call.name)
    if tool.writes and (why := _why_read_only(context.request)):
        return protocol.failed(why)
    return await protocol.call(tool, call.arguments, _backend(context.request))


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    server = protocol.build_server(
        on_list_tools=_list_tools,
        on_call_tool=_call_tool,
        get_tool_input_schema=lambda _: None,  # or each call would list the tools, for its headers
    )
    # It has no security settings, since the guard has checked Host, Origin and the token.
    app.state.mcp = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with app.state.mcp.run():
        yield


class _Endpoint:
    """A class, since Starlette would take a function for a handler of requests."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope["app"].state.mcp.handle_request(scope, receive, send)


_ROUTE = Route("/mcp", _Endpoint(), methods=["POST"], include_in_schema=False)
router = APIRouter(routes=[_ROUTE], lifespan=_lifespan)
