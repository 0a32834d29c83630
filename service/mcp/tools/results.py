"""Any named result. Its arguments and their descriptions come from the catalogue."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, defstruct
from msgspec.structs import asdict

from beliefwax.analytics.catalog import RESULTS, json_columns
from beliefwax.analytics.query import Result
from beliefwax.schemas.events import doc
from beliefwax.schemas.query_options import FILTERS, OPTIONS, from_texts, option
from beliefwax.service.mcp.arguments import Names, Offset
from beliefwax.service.mcp.replies import DEFAULT_ROWS, MAX_ROWS, Reply, Section, without_flags
from beliefwax.service.mcp.tool import Backend, Tool

_PREAMBLE = re.compile(r"^One row (per|for) ")


def _listed(result: Result) -> str:
    gist = _PREAMBLE.sub("per ", result.description).partition(". ")[0].removesuffix(".")
    takes = ", ".join((*result.filters, *result.options))
    return f"{result.name}({takes}): {without_flags(gist)}"


def _field(name: str) -> tuple[str, Any, None]:
    kind, help, _ = option(name)
    kind = (Names if kind == list[str] else kind) | None
    return name, Annotated[kind, doc(help)] if name in OPTIONS else kind, None


_NAMES: Any = Literal[tuple(RESULTS)]
_CATALOGUE = "\n".join(["One of the results listed here.", *map(_listed, RESULTS.values())])

Ask = defstruct(
    "Ask",
    [
        ("name", Annotated[_NAMES, doc(_CATALOGUE)]),
        *map(_field, (*FILTERS, *OPTIONS)),
        ("limit", Annotated[int, Meta(ge=1, le=MAX_ROWS), doc("The most rows.")], DEFAULT_ROWS),
        ("offset", Offset, 0),
    ],
    kw_only=True,
)


async def ask(backend: Backend, given: Any) -> Reply:
    result, every = RESULTS[given.name], asdict(given)
    options = {
        name: from_texts(name, value) if isinstance(value, list) else value
        for name in (*FILTERS, *OPTIONS)
        if (value := every[name]) not in (None, [], "") and value is not False
    }
    rows, warnings = await backend.store.ask(result.name, **options)
    section = Section(
        result.name, rows, json_columns(result.name, rows.columns), given.limit, given.offset
    )
    headline = without_flags(result.description) + " There are no such rows." * rows.is_empty()
    return Reply(headline, [section], warnings)


TOOL = Tool(
    "query",
    "Ask for a named result",
    "Any of the store's results, by name. Give only arguments that the result takes; a list of "
    'names keeps the rows that have one of them. Examples: {"name": "tools", "by": ["command"]} '
    'for what fails most; {"name": "whereabouts", "item": ["key"], "chain": ["A", "B"]} for where '
    'A thinks that B thinks the key is; {"name": "status"} for what the store holds.',
    Ask,
    ask,
)
