"""Spans of time such as `30d`, for `prune --before` and `--keep`."""

import re

import typer

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
PERIOD = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])")
_LONGEST = 50 * 365 * _SECONDS["d"]


def period(text: str) -> float:
    """In seconds."""
    if not (found := PERIOD.fullmatch(text.strip())):
        raise typer.BadParameter(
            f"`{text}` is not a period; write a number and s, m (minutes), h, d or w, as in 30d"
        )
    if not 1 <= (seconds := float(found[1]) * _SECONDS[found[2]]) <= _LONGEST:
        raise typer.BadParameter(f"`{text}` is not between a second and 50 years")
    return seconds
