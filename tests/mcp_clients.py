"""The SDK's own client, and a reader for what the tools reply."""

import json
import os
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support import COMMAND

READING = {"check_track_record", "choose_place", "explain_belief", "read_memories", "query"}
WRITING = {"record_episode", "apply_memory_delta"}


def on_stdio(store, *arguments, mode="auto", **variables):
    command, *rest = map(str, [*COMMAND, "mcp", "--store", store, *arguments])
    parameters = StdioServerParameters(command=command, args=rest, env=os.environ | variables)
    return Client(parameters, mode=mode)


@asynccontextmanager
async def over_http(url, token, mode="auto"):
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


async def listed(client):
    return {tool.name for tool in (await client.list_tools()).tools}


async def ask(client, tool, /, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    (content,) = result.content
    assert bool(result.is_error) == fails, content.text
    return content.text


def data(text):
    """Each section's rows, by its label."""
    lines, sections, rows = text.splitlines(), {}, []
    if "<data>" in lines:
        for line in lines[lines.index("<data>") + 1 : lines.index("</data>")]:
            if line.endswith(":"):
                sections[line[:-1]] = rows = []
            else:
                rows.append(json.loads(line))
    return sections


def visit(id, agent="ada", place="well", **changes):
    return {"id": id, "agent": agent, "place": place, "tags": ["queue_served"], **changes}
