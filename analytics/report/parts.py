"""What a report is made of. Text in these is plain: the page escapes it."""

import unicodedata
import zlib
from collections.abc import Callable
from datetime import datetime
from itertools import starmap
from typing import Any, Literal, NamedTuple

import polars as pl

from beliefwax.schemas.wording import counted, printable, shortened

MOST_OF_A_KIND = 3
_ROWS_SHOWN = 8
_LONGEST_NAME = 200
_LONGEST_UNBROKEN = 24
_ALARMING = {
    "status": ("ALERT", "DEGRADED"),
    "trend": ("declining",),
    "staleness": ("hard",),
    "verdict": ("is wrong",),
}


class Finding(NamedTuple):
    topic: str
    """The id of the section that shows the evidence."""
    tone: Literal["bad", "good", "plain"]
    headline: str
    detail: str
    command: str
    """Looks further into it."""
    snippet: str = ""
    """Lines to paste into a file, shown as they are."""
    places: tuple[str, ...] = ()
    """Those that it names, which its section must show."""
    about: tuple[str, str] | None = None
    """A column and a name, if it is mainly about one room, agent or engineer."""


class Mark(NamedTuple):
    """Part of a small chart in a table's cell. Its ends are percentages of the cell's width."""

    kind: Literal["rule", "range", "box", "bar", "dot"]
    start: float
    end: float
    colour: str


class Cell(NamedTuple):
    text: str
    kind: Literal["name", "prose", "bad", "number", "plot"] = "name"
    shade: str = ""
    marks: tuple[Mark, ...] = ()
    value: str = ""
    """What `text` stands for, neither cut nor escaped. The explorer makes `link` from it."""
    link: str = ""


class View(NamedTuple):
    """A table, or a figure for plotly.js with the table of its values."""

    headings: list[Cell]
    rows: list[list[Cell]]
    figure: dict[str, Any] | None = None
    legend: tuple[tuple[str, str], ...] = ()
    """Colours, each with what it stands for."""


class Panel(NamedTuple):
    title: str
    note: str
    views: dict[str, View]
    """With several, the reader picks one."""
    is_half: bool = False
    listing: "Listing | None" = None


class Listing(NamedTuple):
    """All the rows of a panel that shows only some, so that the explorer can page through them."""

    rows: pl.DataFrame
    draw: Callable[[pl.DataFrame], Panel]
    """Makes the panel of some of the rows. It must not read the store."""
    most: int


class Section(NamedTuple):
    id: str
    title: str
    command: str
    panels: list[Panel]


def named(text: str, width: int = 80) -> str:
    """A user's words, fit for a sentence: they cannot reorder their neighbours."""
    text = printable(shortened(text, width))
    if any(unicodedata.bidirectional(letter) in ("R", "AL", "AN") for letter in text):
        return f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}"
    return text


def label(name: str) -> str:
    """`named`, for what must be told apart: a name that is cut gets a checksum."""
    checksum = f" #{zlib.crc32(name.encode()):08x}" if len(name) > _LONGEST_NAME else ""
    return named(name, _LONGEST_NAME) + checksum


def listed(names: list[str]) -> str:
    """The first few, and how many more there are."""
    words = [label(name) for name in names[:MOST_OF_A_KIND]]
    if more := names[MOST_OF_A_KIND:]:
        words.append(f"{len(more):,} more")
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def counts(numbers: dict[str, int]) -> list[tuple[str, str]]:
    """Those that are not 0, each with its noun in the right number."""
    worded = (counted(number, noun).partition(" ") for noun, number in numbers.items() if number)
    return [(number, noun) for number, _, noun in worded]


def table(
    title: str,
    frame: pl.DataFrame,
    *columns: str,
    note: str = "",
    most: int = _ROWS_SHOWN,
    is_half: bool = False,
) -> Panel:
    """The first rows of a frame. The note says how many it has."""
    rows = frame.select(columns)
    return first_of(rows, lambda some: Panel(title, note, {"": tabulated(some)}, is_half), most)


def first_of(rows: pl.DataFrame, draw: Callable[[pl.DataFrame], Panel], most: int) -> Panel:
    """The panel of the first rows, with a note that says how many there are."""
    panel = draw(rows.head(most))
    if rows.height > most:
        panel = panel._replace(note=f"{panel.note} These are {most} of {rows.height:,}.".strip())
    return panel._replace(listing=Listing(rows, draw, most))


def tabulated(frame: pl.DataFrame) -> View:
    headings = [
        Cell(name.replace("_", " "), "number" if kind.is_numeric() else "name")
        for name, kind in frame.schema.items()
    ]
    rows = [list(starmap(_cell_in, row.items())) for row in frame.iter_rows(named=True)]
    return View(headings, rows)


def _cell_in(column: str, value: Any) -> Cell:
    return cell(value)._replace(kind="bad") if value in _ALARMING.get(column, ()) else cell(value)


def cell(value: Any) -> Cell:
    match value:
        case None:
            return Cell("")
        case bool():
            return Cell("yes" if value else "no")
        case int():
            return Cell(f"{value:,}", "number", value=str(value))
        case float():
            return Cell(f"{value:z,.3f}", "number")
        case list():
            return cell(", ".join(map(str, value)))
        case datetime():
            return Cell(f"{value:%Y-%m-%d %H:%M}")
    text = label(str(value).replace("\n", " "))
    return Cell(text, "prose" if len(text) > _LONGEST_UNBROKEN else "name", value=str(value))
