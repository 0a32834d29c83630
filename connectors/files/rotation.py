"""The names that log rotation gives, and the order in which such files were written."""

import re
from pathlib import Path

_ROTATED = re.compile(
    r"(?P<name>.+\.[a-z]+)[._-](?P<mark>[0-9][0-9_T.:-]*)(?P<codec>\.gz|\.zstd?)?", re.IGNORECASE
)
_LONGEST_COUNT = 4  # digits; a longer mark is a date or a time


def unrotated(name: str) -> str:
    """`a.jsonl` for `a.jsonl.1`, `a.jsonl.2.gz` and `a.jsonl-20260301`. Other names stay."""
    rotated = _ROTATED.fullmatch(name)
    return rotated["name"] if rotated else name


def written_order(path: Path) -> tuple[list[str], bool, int, list[str]]:
    """A sort key: day-2 before day-10, and a.jsonl.2 before a.jsonl.1 before a.jsonl."""
    rotated = _ROTATED.fullmatch(path.name)
    if rotated is None:
        return _natural(path.name), True, 0, []
    mark = rotated["mark"]
    count = int(mark) if mark.isdigit() and len(mark) <= _LONGEST_COUNT else 0
    return _natural(rotated["name"]), False, -count, _natural(mark)


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
