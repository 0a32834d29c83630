"""The usual spellings of a moment. One that can be read in two ways is refused."""

import re
from contextlib import suppress
from datetime import datetime

import msgspec

from beliefwax.schemas.errors import InvalidEvent

EXPECTED = "expected ISO 8601, such as 2026-03-04T12:00:00Z (epoch numbers go in ms)"

_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>.+?)"
    r"(?:(?:,? |t| at )(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)? ?(?P<offset>[+-]\d\d(?::?\d\d)?)?)?(?: utc| \([a-z ]+\))?",
    re.ASCII,
)
_PART = rf"(\d{{1,4}}|{'|'.join(_MONTH_OF)})(?:st|nd|rd|th)?"
_DATE = re.compile(rf"{_PART}([-/., ]+){_PART}[-/., ]+(\d{{1,4}})", re.ASCII)
_LONGEST = 80


def read_time(field: str, text: str) -> datetime:
    """Raises `InvalidEvent`."""
    text = " ".join(text[:_LONGEST].split())
    with suppress(ValueError):  # first, so that nanoseconds are rounded as in a strict record
        return msgspec.convert(text, datetime)
    with suppress(ValueError):
        if not text.isdigit() or len(text) == 8:  # Python would read some epoch counts as dates
            return datetime.fromisoformat(text)
    if (moment := _MOMENT.fullmatch(text.lower())) and (day := _day(field, moment["date"])):
        hour = int(moment["hour"] or 0)
        if moment["half"] and hour <= 12:
            hour = hour % 12 + 12 * (moment["half"] == "pm")
        clock = f"{hour:02}{moment['rest'] or ':00'}{moment['offset'] or ''}"
        with suppress(ValueError):
            return datetime.fromisoformat(f"{day}T{clock}")
    raise InvalidEvent(f"{field}: {EXPECTED}")


def _day(field: str, text: str) -> str | None:
    parts = _DATE.fullmatch(text)
    if parts is None:
        return None
    first, separator, second, last = parts.groups()
    if first in _MONTH_OF:
        year, month, day = last, first, second
    elif len(first) == 4:
        year, month, day = first, second, last
    elif second in _MONTH_OF or separator.strip() == "." or int(first) > 12 or first == second:
        year, month, day = last, second, first
    elif int(second) > 12:
        year, month, day = last, first, second
    else:
        year = month = day = ""
    if len(year) != 4:
        raise InvalidEvent(
            f"{field}: `{text}` is ambiguous: which is the day, the month and the year? "
            "Write it as YYYY-MM-DD"
        )
    return f"{year}-{_MONTH_OF.get(month, month):0>2}-{day:0>2}"
