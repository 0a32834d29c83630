"""A repository's commits, with the lines that each added and removed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from beliefwax.producer.importers.notes import line_hash
from beliefwax.producer.importers.repository import PLAIN_DIFF, git

_HUNK = re.compile(r"@@ -(\d+)")
_BLAMED = re.compile(r"([0-9a-f]{40,64}) \d+ (\d+)")
_FORMAT = "--format=%x00%H %at %ct %an%n%B%n%x00"
_SIGNIFICANT = 12  # characters; any commit may hold a shorter line, such as `return nil`


@dataclass
class Change:
    """To one file. Lines are held as their `line_hash`."""

    added: set[int] = field(default_factory=set)
    significant: set[int] = field(default_factory=set)
    """Those of the added lines that are long enough to tell who wrote them."""
    removed: dict[int, int] = field(default_factory=dict)
    """By line number."""
    old_name: str = ""


@dataclass
class Commit:
    hash: str
    authored: int
    committed: int
    author: str
    message: str = ""
    changes: dict[str, Change] = field(default_factory=dict)

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


def commits(clone: Path, head: str, since: float) -> Iterator[Commit]:
    """From the oldest to the newest, leaving out merge commits."""
    options = ("--no-merges", "--topo-order", "--reverse", f"--since=@{since:.0f} +0000", _FORMAT)
    diff = ("-p", "-U0", "--inter-hunk-context=0", "--find-renames", "--no-prefix", *PLAIN_DIFF)
    commit, change, number, state = None, Change(), 0, "header"
    for line in git(clone, "log", *options, *diff, head, "--"):
        if line == "\0":
            state = "header"
        elif line.startswith("\0"):
            if commit is not None:
                yield commit
            hash, authored, committed, author = line[1:].split(" ", 3)
            commit, state = Commit(hash, int(authored or 0), int(committed or 0), author), "message"
        elif commit is None:
            continue
        elif state == "message":
            commit.message += f"{line}\n"
        elif line.startswith("diff --git "):
            change, state = Change(), "header"
        elif hunk := _HUNK.match(line):
            number, state = int(hunk[1]), "hunk"
        elif state == "header":
            name = line[4:].removesuffix("\t")
            if line.startswith("--- "):
                change.old_name = name
            elif line.startswith("+++ "):
                commit.changes[change.old_name if name == "/dev/null" else name] = change
        elif line.startswith("-"):
            if line[1:].strip():
                change.removed[number] = line_hash(line[1:])
            number += 1
        elif line.startswith("+") and (text := line[1:].strip()):
            change.added.add(hashed := line_hash(text))
            if len(text) >= _SIGNIFICANT:
                change.significant.add(hashed)
    if commit is not None:
        yield commit


def origins(clone: Path, commit: Commit, file: str, numbers: list[int]) -> dict[int, str]:
    """For lines that a commit removed, the commit that had written each."""
    span = f"-L{min(numbers)},{max(numbers)}"
    options = ("--porcelain", "-w", "--no-textconv", "--ignore-revs-file=", span)
    lines = git(clone, "blame", *options, f"{commit.hash}^", "--", file)
    return {int(found[2]): found[1] for found in map(_BLAMED.match, lines) if found}
