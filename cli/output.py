"""A frame in each of the output formats. Users' text stays text in all of them."""

import json
import logging
import sys
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import polars as pl
import polars.selectors as cs
import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from beliefwax.cli.logs import printable
from beliefwax.cli.options import Format

log = logging.getLogger(__name__)

_TABLE_ROWS = 40
_CELL_WIDTH = 72


def write(frame: pl.DataFrame, form: Format, output: Path | None = None) -> None:
    if output is not None:
        with output.open("wb") as file:
            _write(frame, form, file)
    elif form is Format.PARQUET and sys.stdout.isatty():
        raise typer.BadParameter("Parquet is not for a terminal; add --output FILE")
    else:
        sys.stdout.flush()
        _write(frame, form, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _write(frame: pl.DataFrame, form: Format, file: IO[bytes]) -> None:
    if form is Format.PARQUET:
        frame.write_parquet(file)
    elif form is Format.JSONL:
        _bytes_as_text(frame).write_ndjson(file)
    elif form is Format.CSV:
        _for_spreadsheets(_bytes_as_text(frame)).write_csv(file)
    else:
        file.write(render(frame.head(_TABLE_ROWS), colour=file.isatty()).encode())
        if frame.height > _TABLE_ROWS:
            log.info("%d of %s rows; --format csv gives all.", _TABLE_ROWS, f"{frame.height:,}")


def _bytes_as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Readable text, beside an exact copy in base64."""
    for name in frame.select(cs.binary()).columns:
        texts = [(value or b"").decode(errors="replace") for value in frame[name]]
        frame = frame.with_columns(
            pl.Series(name, texts, pl.String),
            frame[name].bin.encode("base64").alias(f"{name}_base64"),
        )
    return frame


def _for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    """Nested values become JSON, and an apostrophe keeps text from being run as a formula."""
    nested = [
        pl.Series(
            name,
            [None if value is None else _json(value) for value in frame[name].to_list()],
            pl.String,
        )
        for name in frame.select(cs.nested()).columns
    ]
    return frame.with_columns(nested).with_columns(
        cs.string().str.replace(r"^([=+\-@\t\r])", "'$1")
    )


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def render(frame: pl.DataFrame, *, colour: bool) -> str:
    """A table as wide as its content, so that no number is cut."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, kind in frame.schema.items():
        table.add_column(Text(printable(name)), justify="right" if kind.is_numeric() else "left")
    for row in frame.iter_rows():
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console(width=10_000, force_terminal=colour)
    with console.capture() as captured:
        console.print(table)
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def _cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.4f}" if abs(value) < 100 else f"{value:,.1f}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case bytes():
            value = value[: 4 * _CELL_WIDTH].decode(errors="backslashreplace")
        case list() if all(isinstance(item, str) for item in value):
            value = ", ".join(value)
        case list() | dict():
            value = _json(value)
    text = printable(str(value))
    half = _CELL_WIDTH // 2
    return text if len(text) <= _CELL_WIDTH else f"{text[:half]}…{text[1 - half :]}"
