"""What a report is made of. Text in these is plain: the page escapes it."""

import unicodedata
from datetime import datetime
from typing import Any, Literal, NamedTuple

import polars as pl

from beliefwax.analytics.report.charts import Figure
from beliefwax.schemas.wording import shortened

MOST_OF_A_KIND = 3
_ROWS_SHOWN = 8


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


class Panel(NamedTuple):
    title: str
    note: str
    views: dict[str, Figure] = {}
    """A chart; with several, the reader picks one."""
    columns: dict[str, bool] = {}
    """A table's headings, each with whether it holds numbers."""
    rows: list[list[str]] = []
    is_half: bool = False


class Section(NamedTuple):
    id: str
    title: str
    command: str
    panels: list[Panel]


def named(name: str, width: int = 80) -> str:
    """A user's words, fit for a sentence: right-to-left ones cannot reorder their neighbours."""
    name = shortened(name, width)
    if any(unicodedata.bidirectional(letter) in ("R", "AL", "AN") for letter in name):
        return f"\N{FIRST STRONG ISOLATE}{name}\N{POP DIRECTIONAL ISOLATE}"
    return name


def table(
    title: str,
    frame: pl.DataFrame,
    *columns: str,
    note: str = "",
    most: int = _ROWS_SHOWN,
    is_half: bool = False,
) -> Panel:
    """The first rows of a frame. The note says how many it has."""
    shown = frame.head(most).select(columns)
    if frame.height > shown.height:
        note = f"{note} These are {shown.height} of {frame.height:,}.".strip()
    return Panel(
        title,
        note,
        columns={name.replace("_", " "): kind.is_numeric() for name, kind in shown.schema.items()},
        rows=[[_cell(value) for value in row] for row in shown.iter_rows()],
        is_half=is_half,
    )


def _cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.3f}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M}"
    return shortened(str(value), 200)
