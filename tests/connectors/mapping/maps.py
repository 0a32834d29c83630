"""Small maps, and inputs for them."""

import json

from beliefwax.connectors.mapping.spec import load_map
from tests.connectors.files.reading import Source
from tests.fuzz import as_file

BASE = {"owner_agent_id": "who", "tags": "'visit'"}


def write_map(folder, stream="episodes", **lines):
    """Keys take `__` for a dot, and None to leave out a line of the base."""
    lines = (BASE if stream == "episodes" else {}) | lines
    body = (
        f"{k.replace('__', '.')} = {json.dumps(v)}\n" for k, v in lines.items() if v is not None
    )
    (path := folder / "map.toml").write_text(f"[{stream}]\n{''.join(body)}")
    return path


def mapped(folder, rows, form="csv", at_most=1000, **lines):
    """A source of these rows, each of which gets a `who` unless it has one."""
    path = folder / f"log.{form}"
    path.write_bytes(as_file([{"who": f"p{n}"} | row for n, row in enumerate(rows)], form))
    return Source(path, at_most=at_most, map=load_map(write_map(folder, **lines)))


def details(events, name="x"):
    return [json.loads(event["details"] or "{}").get(name) for event in events]
