"""Numbers and names as the report and the commands write them."""

import re
from collections.abc import Sequence
from datetime import datetime

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Users' text must not move the cursor, start a line or reverse what follows."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def score(value: float) -> str:
    """Scores are small, so they keep two significant digits at least."""
    if abs(value) < 0.00005:
        return "0"
    return f"{value:+.3f}" if abs(value) >= 0.01 else f"{value:+.4f}"


def counted(number: int, one: str, several: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else several or one + 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(round(seconds), "second")


def shortened(text: str, width: int) -> str:
    """Names often differ only at the end, so the middle goes."""
    half = width // 2
    return text if len(text) <= width else f"{text[:half]}…{text[1 - half :]}"


def first_few(names: Sequence[object], most: int = 5) -> str:
    """As in `a, b, c and 2 more`."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def iso_time(time: datetime) -> str:
    """Of a time in UTC, as `--since` and `--as-of` take it."""
    return time.replace(tzinfo=None).isoformat() + "Z"
