"""What may be asked of a named result, declared once for the command line, HTTP and MCP.

It stands apart from the results, since `--help` must not wait for Polars.
"""

import re
from typing import Any, NamedTuple

MAX_INTEGER = 2**63 - 1


class Option(NamedTuple):
    type: Any
    """`str`, `int`, `float`, `bool`, or `list[str]` for one that may be repeated."""
    help: str
    metavar: str | None = None


OPTIONS = {
    "by": Option(list[str], "Group by these, such as day,engineer.", "A,B"),
    "every": Option(int, "In a trend by tick: the ticks between rows.", "N"),
    "since": Option(str, "From this time or day on.", "TIME"),
    "until": Option(str, "Before this time, or through this day.", "TIME"),
    "as_of": Option(str, "As it stood at this time, or this day's end.", "TIME"),
    "as_of_tick": Option(int, "As it stood after this tick.", "N"),
    "alpha": Option(float, "The cost of a rubber stamp."),
    "beta": Option(float, "The cost of a miss."),
    "chain": Option(list[str], "Where A thinks that B thinks it is.", "A,B"),
    "why": Option(bool, "Name the event behind it."),
    "text": Option(str, "What the memories should bear on."),
    "budget": Option(int, "As prompt text within so many characters.", "N"),
}
TIMES = tuple(name for name, declared in OPTIONS.items() if declared.metavar == "TIME")
FILTERS = (
    *("agent", "place", "dimension"),
    *("engineer", "repo", "kind", "node", "session", "tool", "command", "file", "verdict"),
    *("room", "container", "viewer", "subject", "entity", "item"),
    *("capability", "module", "domain", "stream"),
)
"""The columns by which some result is filtered."""


def option(name: str) -> Option:
    """The declaration of one of a result's `options` or `filters`."""
    return OPTIONS.get(name) or Option(list[str], f"Only this {name}, or these.", "NAME")


def from_texts(name: str, texts: list[str]) -> str | list[str]:
    """A repeated option. Alone, `A,B` is a chain of two; repeated, a name may have commas."""
    return texts[0] if name == "chain" and len(texts) == 1 else texts


def as_parameters(message: str) -> str:
    """A message about flags, for a caller who has parameters: `--as-of-tick` is `as_of_tick`."""

    def respelt(flag: re.Match[str]) -> str:
        if (name := flag[1].replace("-", "_")) not in (*OPTIONS, *FILTERS):
            return flag[0]
        return f"{name}={flag[2]}" if flag[2] else name

    return re.sub(r"(?<![\w-])(?<!called `)--([a-z-]+)(?: (tick|day|N|A,B)\b)?", respelt, message)
