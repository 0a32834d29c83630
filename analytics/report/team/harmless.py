"""Whether a plain command is known to do no harm, by the lists in harmless.toml."""

import re
import tomllib
from importlib.resources import files
from typing import NamedTuple

from beliefwax.analytics.report.team.shell import Words, unquoted

_LISTS: dict[str, list[str]] = tomllib.loads(
    files(__package__).joinpath("harmless.toml").read_text("utf-8")
)


class Harmless(NamedTuple):
    words: Words
    """As they were written."""
    head: Words
    """The first words, which settle what runs. No rule may be shorter."""
    name: str
    """The head without its variables and launchers, such as `go test`."""
    is_open: bool
    """Whether it stays harmless when words are added."""


def is_filter(words: Words) -> bool:
    return words[0] in _LISTS["filters"]


def harmless(words: Words) -> Harmless | None:
    start = _preamble(words)
    command = words[start:]
    if any(map(_is_risky, unquoted(command))):
        return None
    if length := _starts(command, "open"):
        is_open = True
    elif length := _starts(command, "closed"):
        is_open = False
    elif (length := _starts(command, "script_runners")) and _are_tasks(command[length:][:1]):
        length, is_open = length + 1, True
    elif " ".join(command) in _LISTS["bare"] or (
        (length := _starts(command, "task_runners")) and _are_tasks(command[length:])
    ):
        length, is_open = len(command), False
    else:
        return None
    return Harmless(words, words[: start + length], " ".join(command[:length]), is_open)


def _preamble(words: Words) -> int:
    """How many words only say how the command starts, as in `env CI=1 uv run python -m`."""
    start = int(words[0] == "env")
    while start < len(words) and _is_setting(words[start]):
        start += 1
    while length := _starts(words[start:], "launchers"):
        start += length
    return start


def _is_setting(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name in _LISTS["variables"]


def _starts(words: Words, listing: str) -> int:
    """The length of the longest entry that the words start with, or 0."""
    entries = (tuple(entry.split()) for entry in _LISTS[listing])
    return max((len(entry) for entry in entries if words[: len(entry)] == entry), default=0)


def _are_tasks(words: Words) -> bool:
    parts = [part for word in words for part in re.split("[:_-]", word)]
    return bool(parts) and all(part in _LISTS["task_words"] for part in parts)


def _is_risky(word: str) -> bool:
    name = word.partition("=")[0].lower()
    return name.startswith("-") and not set(re.split("[-.]", name)).isdisjoint(
        _LISTS["risky_flags"]
    )
