"""A frame as JSON or CSV, for the command line and HTTP alike. Users' text stays text."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl
import polars.selectors as cs


def json_lines(frame: pl.DataFrame, json_columns: Sequence[str] = ()) -> list[bytes]:
    """One object per row. The text in `json_columns` is JSON already, and goes in as it is."""
    rows = bytes_as_text(frame)
    lines = rows.drop(json_columns).write_ndjson().encode().splitlines()
    for name in json_columns:
        key = to_json(name)
        members = (f",{key}:{value or 'null'}}}".encode() for value in rows[name])
        lines = [line[:-1] + member for line, member in zip(lines, members, strict=True)]
    return lines


def json_rows(frame: pl.DataFrame, json_columns: Sequence[str] = ()) -> bytes:
    """One array."""
    return b"[" + b",".join(json_lines(frame, json_columns)) + b"]"


def csv(frame: pl.DataFrame, *, header: bool = True) -> bytes:
    """Nested values become JSON, and an apostrophe keeps text from being run as a formula."""
    frame = bytes_as_text(frame)
    nested = [
        pl.Series(
            name,
            [None if value is None else to_json(value) for value in frame[name].to_list()],
            pl.String,
        )
        for name in frame.select(cs.nested()).columns
    ]
    cells = frame.with_columns(nested).with_columns(
        cs.string().str.replace(r"^([=+\-@\t\r])", "'$1"), cs.duration().dt.to_string()
    )
    return cells.write_csv(include_header=header).encode()


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def bytes_as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Readable text, beside an exact copy in base64."""
    for name in [name for name, kind in frame.schema.items() if kind == pl.Binary]:
        texts = [(value or b"").decode(errors="replace") for value in frame[name]]
        frame = frame.with_columns(
            pl.Series(name, texts, pl.String),
            frame[name].bin.encode("base64").alias(f"{name}_base64"),
        )
    return frame
