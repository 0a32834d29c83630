"""One page of an answer, in the format asked for, with headers that say what it leaves out."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote, urlencode

import polars as pl
from fastapi import Request, Response

from beliefwax.analytics import encoding
from beliefwax.analytics.query import brief
from beliefwax.schemas import frames
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.query_options import MAX_INTEGER, Option
from beliefwax.schemas.wording import shortened
from beliefwax.service.errors import Refusal
from beliefwax.service.limits import DEFAULT_PAGE_ROWS, MAX_PAGE_BYTES, MAX_PAGE_ROWS

MEDIA_TYPES = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "csv": "text/csv",
    "arrow": frames.MEDIA_TYPE,
    "parquet": "application/vnd.apache.parquet",
}
PAGING = {
    "format": Option(str, "The answer's format. It overrides the Accept header."),
    "limit": Option(int, "The most rows to give."),
    "offset": Option(int, "The rows to skip."),
}
TOTAL, WARNINGS = "X-Total-Count", "Beliefwax-Warnings"

_WARNING_BYTES = 3000  # proxies refuse a response with a few KB of headers


@dataclass(frozen=True)
class Page:
    request: Request
    format: str | None = None
    limit: int | None = None
    offset: int = 0

    def __post_init__(self) -> None:
        if self.limit is not None and not 0 <= self.limit <= MAX_PAGE_ROWS:
            raise BeliefwaxError(f"limit: expected 0 to {MAX_PAGE_ROWS:,}; `offset` gives the rest")
        if not 0 <= self.offset <= MAX_INTEGER:
            raise BeliefwaxError("offset: expected 0 or more, with 18 digits at most")
        self._format()  # refused before the work is done

    def of(self, rows: pl.DataFrame, json_columns: Sequence[str], warnings: list[str]) -> Response:
        limit = DEFAULT_PAGE_ROWS if self.limit is None else self.limit
        start = min(self.offset, rows.height)
        page = asked = rows.slice(start, limit)
        while page.height > 1 and page.estimated_size() > MAX_PAGE_BYTES:
            page = page.head(page.height // 2)
        end = start + page.height
        if end < rows.height and (self.limit is None or page.height < asked.height):
            cut = f"Rows {start + 1:,} to {end:,} of {rows.height:,}; offset={end} gives the next."
            warnings = [cut, *warnings]

        headers = {TOTAL: str(rows.height), "Vary": "Accept"}
        links = {"next": end} if start < end < rows.height else {}
        if start and limit:
            links["prev"] = max(start - limit, 0)
        if links:
            headers["Link"] = ", ".join(
                f'<{self._address(offset)}>; rel="{name}"' for name, offset in links.items()
            )
        if warnings:
            headers[WARNINGS] = _header(warnings)
        form = self._format()
        return Response(_encoded(page, form, json_columns), 200, headers, MEDIA_TYPES[form])

    def _format(self) -> str:
        if self.format is None:
            return _accepted(self.request.headers.get("accept") or "*/*")
        if self.format not in MEDIA_TYPES:
            raise BeliefwaxError(
                f"format: expected {', '.join(MEDIA_TYPES)}, not `{brief(self.format)}`"
            )
        return self.format

    def _address(self, offset: int) -> str:
        """With no scheme or host, which a proxy may have changed."""
        kept = [pair for pair in self.request.query_params.multi_items() if pair[0] != "offset"]
        return f"{quote(self.request.scope['path'])}?{urlencode([*kept, ('offset', offset)])}"


def _accepted(accept: str) -> str:
    """The format with the highest `q`; of equals, the most exactly named, and then JSON."""
    weights = {}
    for entry in accept.lower().replace(" ", "").split(","):
        media_type, _, q = entry.partition(";q=")
        weights[media_type.partition(";")[0]] = float(q) if q.replace(".", "", 1).isdecimal() else 1

    def preference(form: str) -> tuple[float, int]:
        ranges = MEDIA_TYPES[form], MEDIA_TYPES[form].partition("/")[0] + "/*", "*/*"
        return next(((weights[r], -at) for at, r in enumerate(ranges) if r in weights), (0, 0))

    if not preference(best := max(MEDIA_TYPES, key=preference))[0]:
        raise Refusal(406, f"Accept: expected {', '.join(MEDIA_TYPES.values())}")
    return best


def _encoded(rows: pl.DataFrame, form: str, json_columns: Sequence[str]) -> bytes:
    file = io.BytesIO()
    match form:
        case "json":
            return encoding.json_rows(rows, json_columns)
        case "jsonl":
            return b"\n".join([*encoding.json_lines(rows, json_columns), b""])
        case "csv":
            return encoding.csv(rows)
        case "arrow":  # the oldest level has no string views, which some readers lack
            rows.write_ipc_stream(file, compat_level=pl.CompatLevel.oldest())
        case _:
            rows.write_parquet(file)
    return file.getvalue()


def _header(warnings: list[str]) -> str:
    """A JSON array in ASCII, so users' text cannot end the header."""
    kept = [shortened(warning, 400) for warning in warnings[:20]]
    while len(kept) > 1 and len(json.dumps(kept)) > _WARNING_BYTES:
        kept.pop()
    if more := len(warnings) - len(kept):
        kept.append(f"And {more:,} more.")
    return json.dumps(kept).replace("\x7f", "\\u007f")
