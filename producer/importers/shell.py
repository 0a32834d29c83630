"""The short name of a shell command, such as `go test`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import dropwhile

_TOKEN = re.compile(r"""#.*|[;&|\n(){}]|(?:[^\s;&|()'"\\]|\\[\s\S]|'[^']*'|"(?:[^"\\]|\\.)*")+""")
_PROGRAM = re.compile(r"[\w.+\[-]{1,60}")
_SUBCOMMAND = re.compile(r"[a-z][\w:.-]{0,40}")
_PRELUDE = re.compile(
    r"\w+=.*|-.*|\d+[smh]?|!|env|time|timeout|nice|command|exec|if|then|while|until|do", re.DOTALL
)
_SETTING_UP = re.compile(r"cd|pushd|export|set|source|\.|sleep|echo|printf|for|true|mktemp")
_OPTIONS_WITH_VALUES = {"-C", "-c", "-R", "--repo", "-n", "--namespace", "--prefix", "--filter"}
_WITH_SUBCOMMANDS = re.compile(
    r"apt|apt-get|aws|az|bazel|brew|bun|bundle|cargo|composer|deno|docker|dotnet|gcloud|gh|git|go"
    r"|golangci-lint|gradlew?|helm|just|kubectl|make|mise|mix|mvnw?|npm|npx|pip3?|pnpm|podman"
    r"|poetry|rake|ruff|rustup|sudo|swift|systemctl|terraform|uvx?|yarn"
)
_WITH_TWO = re.compile(
    r"(npm|pnpm|yarn|bun|mise|uv|poetry|bundle) (run|exec)|go (mod|tool)|docker compose|uv pip"
    r"|gh (?!api$).+|aws .+"
)
_READ_CHARACTERS = 2000


def short_name(command_line: str) -> str | None:
    """The first program that does work, with its subcommand. `cd` and `X=1` are passed over."""
    return _short_name(command_line[:_READ_CHARACTERS])


@lru_cache(maxsize=1024)
def _short_name(command_line: str) -> str | None:
    first = None
    for words in _simple_commands(command_line):
        program = words[0].strip("'\"").rpartition("/")[2]
        if _PROGRAM.fullmatch(program):
            if not _SETTING_UP.fullmatch(program):
                return _with_subcommand(program, words[1:])
            first = first or program
    return first


def _simple_commands(command_line: str) -> Iterator[list[str]]:
    words: list[str] = []
    for token in [*_TOKEN.findall(command_line.replace("\\\n", " ")), ";"]:
        if token not in ";&|\n(){}":
            words += [] if token.startswith("#") else [token]
            continue
        if command := list(dropwhile(_PRELUDE.fullmatch, words)):
            yield command
        if any(word.startswith("<<") for word in words):
            return  # the lines that follow are text, not commands
        words = []


def _with_subcommand(program: str, arguments: list[str]) -> str:
    if program.startswith("python") and arguments[:1] == ["-m"]:
        return " ".join([program, *arguments[:2]])
    if not _WITH_SUBCOMMANDS.fullmatch(program):
        return program
    plain = [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if not word.startswith("-") and before not in _OPTIONS_WITH_VALUES
    ]
    name = program
    for word in plain[:2]:
        if not _SUBCOMMAND.fullmatch(word) or (name != program and not _WITH_TWO.fullmatch(name)):
            break
        name += f" {word}"
    return name
