"""A first map, guessed from a header, for the error about unknown columns."""

import json
import re
import unicodedata
from collections.abc import Sequence

from beliefwax.connectors.mapping.spec import DEFAULTS, ID_FIELDS, required_fields
from beliefwax.connectors.mapping.sql import parse, quoted
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError

_GUESSES = {
    "owner_agent_id": "agent|owner|user|customer|actor|who|tail|driver|rider|client|author",
    "location_id": "location|place|dest|site|shop|store|venue|station|where|host|tool|service",
    "time": "timestamp|datetime|^time|^date|_time$|_date$|(^|_)ts$|_at$|^when$|epoch|^created",
}
_MOST_COLUMNS = 40
_LONGEST_NAME = 60


def starter_map(stream: str, header: Sequence[str]) -> list[str]:
    """Its lines. It runs as it stands, though a guess may be wrong."""
    left = [n for n in dict.fromkeys(header) if 0 < len(n) <= _LONGEST_NAME and n.isprintable()]
    fields = STREAMS[stream].__struct_encode_fields__
    required = set(required_fields(stream)) - {*DEFAULTS}
    chosen = {name: _take(left, f"^{name}$") for name in fields if name not in ID_FIELDS}
    for name in filter(fields.__contains__, _GUESSES):
        chosen[name] = chosen[name] or _take(left, _GUESSES[name])
    lines = [f"[{stream}]"]
    for name, column in chosen.items():
        if column:
            lines.append(f"{name} = {_sql(column)}")
        elif name == "tags":
            lines.append("tags = \"'event'\"  # what happened; the rules say what each tag does")
        elif name in required or name in _GUESSES:
            guess = f"{name} = {_sql((left or ['column'])[0])}  # choose a column"
            lines.append(guess if name in required else f"# {guess}")
    for column in left[:_MOST_COLUMNS] if "details" in fields else ():
        key = _key(column)
        if key and not any(line.startswith(f"details.{key} ") for line in lines):
            lines.append(f"details.{key} = {_sql(column)}")
    return lines


def _take(names: list[str], pattern: str) -> str | None:
    found = next((name for name in names if re.search(pattern, _key(name), re.IGNORECASE)), None)
    if found:
        names.remove(found)
    return found


def _key(column: str) -> str:
    """`created_at` for `Created At` and `createdAt`, in ASCII as TOML's bare keys are."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column)
    plain = unicodedata.normalize("NFKD", words.casefold()).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "_", plain).strip("_")


def _sql(column: str) -> str:
    """As a TOML string."""
    try:
        is_bare = parse(column, "").sql == quoted(column)
    except BeliefwaxError:
        is_bare = False
    if not is_bare and "'" not in column:
        return f"'{quoted(column)}'"
    return json.dumps(column if is_bare else quoted(column), ensure_ascii=False)
