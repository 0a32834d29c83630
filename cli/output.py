"""A frame in each of the output formats. Users' text stays text in all of them."""

import io
import logging
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import polars as pl
import typer
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from beliefwax.analytics.encoding import csv, json_lines, to_json
from beliefwax.cli.options import Format
from beliefwax.schemas.wording import printable, shortened

log = logging.getLogger(__name__)

_TABLE_ROWS = 40
_CELL_WIDTH = 72
_CHUNK_ROWS = 100_000


def write(
    frame: pl.DataFrame, form: Format, output: Path | None = None, json_columns: Sequence[str] = ()
) -> None:
    if form is Format.PARQUET and output is None and sys.stdout.isatty():
        raise typer.BadParameter("Parquet is not for a terminal; add --output FILE")
    if form is not Format.TABLE:
        with opened(output) as file:
            file.writelines(_encoded(frame, form, json_columns))
        return
    write_sections([(None, frame.head(_TABLE_ROWS))], output)
    if frame.height > _TABLE_ROWS:
        log.info("%d of %s rows; --format csv gives all.", _TABLE_ROWS, f"{frame.height:,}")


def write_sections(
    sections: Iterable[tuple[str | None, pl.DataFrame | None]], output: Path | None
) -> None:
    """Tables for a person to read, each under its title."""
    suffix = output.suffix[1:].lower() if output else None
    if suffix in (Format.CSV, Format.JSONL, Format.PARQUET):
        log.warning("%s gets a table for reading; for data, add --format %s", output, suffix)
    with opened(output) as file:
        for index, (title, frame) in enumerate(sections):
            if title is not None:
                file.write(b"\n" * bool(index) + f"{printable(title)}\n".encode())
            if frame is not None:
                file.write(_table(frame, file))


def say(text: str, output: Path | None = None, end: str = "\n") -> None:
    with opened(output) as file:
        file.write(f"{text}{end}".encode())


@contextmanager
def opened(output: Path | None) -> Iterator[IO[bytes]]:
    if output is not None:
        with output.open("wb") as file:
            yield file
        return
    # A reader that has had enough, such as `head`, is no error. With a buffer of its own, nothing
    # is left for the exit to flush.
    with suppress(BrokenPipeError), os.fdopen(os.dup(sys.stdout.fileno()), "wb") as file:
        yield file


def _encoded(frame: pl.DataFrame, form: Format, json_columns: Sequence[str]) -> Iterator[bytes]:
    """Through memory, since Polars would hide a closed pipe or a full disk in its own error."""
    if form is Format.PARQUET:
        frame.write_parquet(whole := io.BytesIO())
        yield whole.getvalue()
        return
    for start in range(0, frame.height or 1, _CHUNK_ROWS):
        rows = frame.slice(start, _CHUNK_ROWS)
        if form is Format.CSV:
            yield csv(rows, header=not start)
        else:
            yield b"\n".join([*json_lines(rows, json_columns), b""])


def _table(frame: pl.DataFrame, file: IO[bytes]) -> bytes:
    """No number is cut: columns that do not fit a terminal go on below, beside the rows' names."""
    cells = {name: _cells(frame[name]) for name in frame.columns}
    widths = {name: max(map(cell_len, [name, *texts])) + 3 for name, texts in cells.items()}
    room = shutil.get_terminal_size().columns + 3 if file.isatty() else sum(widths.values())
    naming = [at for at, kind in enumerate(frame.dtypes[:2]) if kind == pl.String]
    labels = frame.columns[: naming[-1] + 1 if naming else int(frame.height > 1)]
    blocks = [list(labels)]
    for name in frame.columns[len(labels) :]:
        if blocks[-1] != labels and sum(widths[each] for each in (*blocks[-1], name)) > room:
            blocks.append(list(labels))
        blocks[-1].append(name)

    console = Console(width=100_000, force_terminal=file.isatty())
    with console.capture() as captured:
        for index, names in enumerate(blocks):
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for name in names:
                is_number = frame[name].dtype.is_numeric()
                table.add_column(Text(printable(name)), justify="right" if is_number else "left")
            for row in zip(*(cells[name] for name in names), strict=True):
                table.add_row(*map(Text, row))
            console.line(bool(index))
            console.print(table)
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()).encode()


def _cells(column: pl.Series) -> list[str]:
    if not column.dtype.is_float():
        return [_cell(value) for value in column.to_list()]
    is_whole = (column == column.round()).all() and (column.abs() > 1).any()
    decimals = 0 if is_whole else 1 if (column.drop_nulls().abs() >= 10).all() else 4
    return ["" if value is None else f"{value:z,.{decimals}f}" for value in column]


def _cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int():
            return f"{value:,}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case bytes():
            value = value[: 4 * _CELL_WIDTH].decode(errors="backslashreplace")
        case list() if all(isinstance(item, str) for item in value):
            value = ", ".join(value)
        case list() | dict():
            value = to_json(value)
    return shortened(printable(str(value)), _CELL_WIDTH)
