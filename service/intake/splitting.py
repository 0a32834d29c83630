"""From a posted body to its records, by the parsers that files and frames go through."""

from contextlib import suppress
from pathlib import Path
from typing import cast

import msgspec
import pyarrow as pa

from beliefwax.connectors.files.formats.chunks import Chunk, InputFile
from beliefwax.connectors.files.formats.detection import find_parser
from beliefwax.connectors.files.formats.parser import Ending
from beliefwax.schemas import frames
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.frames.unpacking import unpack
from beliefwax.service.errors import Refusal
from beliefwax.service.pages import MEDIA_TYPES

JSON_LINES = MEDIA_TYPES["jsonl"]

_BLOCK_BYTES = 256 * 1024
_NOT_READ = ("multipart/", MEDIA_TYPES["csv"])
_LINES = (JSON_LINES, "application/jsonl", "application/x-jsonlines", "application/jsonlines")


def split(body: bytes, stream: str, media_type: str) -> list[bytes] | pa.RecordBatch:
    """Past the limit on records it stops, with some more than that."""
    if media_type == frames.MEDIA_TYPE or body.startswith(frames.MARKER):
        return unpack(body, stream)
    if media_type.startswith(_NOT_READ) or body.startswith(b"PAR1"):
        raise Refusal(
            415,
            "send JSON or an Arrow IPC stream as the whole body, as with curl --data-binary @FILE; "
            "give CSV and Parquet files to `beliefwax serve` as arguments",
        )
    body = body.removeprefix(b"\xef\xbb\xbf")
    if not (text := body.strip()):
        raise BeliefwaxError("the body is empty; send an event, an array of them, or JSON Lines")
    if text.startswith(b"{") and len(text) <= MAX_RECORD_BYTES:
        with suppress(msgspec.DecodeError, RecursionError):
            return [bytes(msgspec.json.decode(text, type=msgspec.Raw))]
    is_lines = media_type in _LINES and not (text.startswith(b"[") and text.endswith(b"]"))
    if not is_lines and text.startswith(b"[") and not text.endswith(b"]"):
        raise BeliefwaxError("the body is an array with no end, so nothing was taken")
    origin = _Body(Path("body.jsonl" if is_lines else "body.json"), stream, lambda _: None)
    parser = find_parser(origin, body[:_BLOCK_BYTES], is_all=True)
    assert parser is not None
    records: list[bytes] = []
    for start in range(0, len(body), _BLOCK_BYTES):
        records += cast(Chunk, parser.feed(body[start : start + _BLOCK_BYTES])).values
        if len(records) > frames.MAX_ROWS:
            return records
    return records + cast(Chunk, parser.finish(Ending.FINAL)).values


class _Body(InputFile):
    def __str__(self) -> str:
        return "the body"
