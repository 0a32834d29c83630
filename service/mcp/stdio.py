"""`beliefwax mcp`: the tools on stdin and stdout, relayed to the store's server.

A write needs that server, and starts it. A read goes there if one is up, and else to the files.
"""

import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import stdio_server, types

from beliefwax.connectors.store.address import server_url
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import load_rules
from beliefwax.service.access import Access
from beliefwax.service.live import LiveStore
from beliefwax.service.mcp import protocol
from beliefwax.service.mcp.arguments import parse
from beliefwax.service.mcp.attachment import Attachment
from beliefwax.service.mcp.tool import UNLESS_RETRIED, Backend, Tool

log = logging.getLogger(__name__)

_TRIES = 3
_LONGEST_LISTING, _LONGEST_CALL = 5.0, 55.0  # seconds
_RESENT = "The connection broke, so it was sent twice for you. Do not send it again."


def serve_stdio(store: Path, rules: Path | None, *, read_only: bool) -> None:
    """Until stdin ends."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a read of stdin cannot be cancelled
    relay = _Relay(store, rules, read_only)
    if sys.stdin.isatty():
        log.info("Waiting for an MCP client on stdin; Ctrl-C stops. See docs/mcp.md to add it.")
    anyio.run(relay.run)


class _Relay:
    def __init__(self, store: Path, rules: Path | None, read_only: bool) -> None:
        self._folder, self._rules = StoreFolder(store), rules
        access = Access.from_environment()
        self._may_write = not read_only and bool(access.tokens or not access.read_tokens)
        if not self._may_write:
            self._folder.existing_manifest()
        elif self._folder.manifest() is None:
            load_rules(rules)  # so that a fault in them is told now, and to a person
            log.warning("%s holds no store yet; the first call makes one.", store.absolute())
        self._files = Backend(LiveStore(store, rules=rules))
        self._attachment = Attachment(self._folder, rules)
        headers = {"Accept": "application/json, text/event-stream"}
        if tokens := access.tokens or access.read_tokens:
            headers["Authorization"] = f"Bearer {tokens[0]}"
        self._http = httpx2.AsyncClient(headers=headers, trust_env=False)  # so, through no proxy

    async def run(self) -> None:
        server = protocol.build_server(on_list_tools=self._list_tools, on_call_tool=self._call_tool)
        async with self._http, stdio_server() as (requests, responses):
            await server.run(requests, responses, server.create_initialization_options())

    async def _list_tools(self, _: Any, __: Any) -> types.ListToolsResult:
        """It starts no server, since a client lists the tools whether or not it will use them."""
        has_model = bool(os.environ.get("BELIEFWAX_MODEL"))
        if url := server_url(self._folder):
            with suppress(httpx2.TransportError, BeliefwaxError):
                listed = await self._request(url, "tools/list", {}, _LONGEST_LISTING)
                has_model = any(tool["annotations"]["openWorldHint"] for tool in listed["tools"])
        manifest = self._folder.manifest()
        rules = manifest.pinned_rules() if manifest else load_rules(self._rules)
        return protocol.listing(rules.places, may_write=self._may_write, has_model=has_model)

    async def _call_tool(self, _: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        tool, arguments = protocol.tool_named(call.name), call.arguments or {}
        try:
            parse(arguments, tool.arguments)  # no server is started for a call that it would refuse
            if tool.writes and not self._may_write:
                raise BeliefwaxError("this connection is read-only")
            if tool.writes or (self._may_write and self._folder.manifest() is None):
                return await self._attached(tool, arguments)
        except BeliefwaxError as error:
            return protocol.failed(str(error))
        if url := server_url(self._folder):
            with suppress(httpx2.TransportError, BeliefwaxError):
                return await self._relayed(url, tool, arguments)
        return await protocol.call(tool, arguments, self._files)

    async def _attached(self, tool: Tool, arguments: dict[str, Any]) -> types.CallToolResult:
        """A call may be sent again, since its id keeps it from being applied twice."""
        may_have_arrived = False
        for _ in range(_TRIES):
            try:
                result = await self._relayed(await self._attachment.server(), tool, arguments)
            except httpx2.TimeoutException:
                break
            except httpx2.TransportError as error:
                may_have_arrived |= not isinstance(error, httpx2.ConnectError)
                await anyio.sleep(0.2)  # a dying server may close its socket before its locks
                continue
            if may_have_arrived and isinstance(reply := result.content[0], types.TextContent):
                headline, end, rest = reply.text.partition("\n")
                reply.text = headline.replace(UNLESS_RETRIED, _RESENT) + end + rest
            return result
        raise BeliefwaxError(
            "the store's server did not answer, so this may or may not have been applied; "
            "send it again with the same id"
        )

    async def _relayed(self, url: str, tool: Tool, given: dict[str, Any]) -> types.CallToolResult:
        timeout = None if tool.asks_a_model else _LONGEST_CALL
        call = {"name": tool.name, "arguments": given}
        return types.CallToolResult(**await self._request(url, "tools/call", call, timeout))

    async def _request(self, url: str, method: str, params: Any, timeout: float | None) -> Any:
        """/mcp keeps no sessions, so one POST is a whole exchange."""
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        response = await self._http.post(f"{url}/mcp", json=request, timeout=timeout)
        if response.status_code == 401:
            raise BeliefwaxError(
                "the store's server needs its token; set BELIEFWAX_TOKEN for `beliefwax mcp`"
            )
        if response.is_error or "result" not in response.json():
            raise BeliefwaxError(f"the store's server refused the call: {response.text[:300]}")
        return response.json()["result"]
