"""Request bodies, read and unpacked within stated limits."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect, Request

from beliefwax.schemas.wording import shortened
from beliefwax.service.errors import Refusal

MAX_BODY_BYTES = 32 << 20
"""As it is sent, and unpacked."""
MOST_BYTES_HELD = 128 << 20
"""By all requests together."""
LONGEST_UPLOAD = 60.0  # seconds


class _Held:
    nbytes = 0


@asynccontextmanager
async def body_of(request: Request, limit: int = MAX_BODY_BYTES) -> AsyncIterator[bytes]:
    """It counts against `MOST_BYTES_HELD` until the block ends."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise Refusal(415, f"Content-Encoding: `{shortened(encoding, 40)}` is not read; use gzip")
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    held = 0

    def hold(nbytes: int) -> None:
        nonlocal held
        held, _Held.nbytes = held + nbytes, _Held.nbytes + nbytes
        if _Held.nbytes > MOST_BYTES_HELD:
            raise Refusal(429, "too many bodies are in hand; send it again", {"Retry-After": "1"})

    try:
        body = await _received(request, limit, hold)
        if encoding == "gzip":
            body = await asyncio.to_thread(_unpacked, body, limit)
            hold(len(body))
        if body.startswith(b"\x1f\x8b"):
            raise Refusal(415, "the body is gzip; say so, with Content-Encoding: gzip")
        yield body
    finally:
        _Held.nbytes -= held


async def _received(request: Request, limit: int, hold: Callable[[int], None]) -> bytes:
    chunks, size = [], 0
    try:
        async with asyncio.timeout(LONGEST_UPLOAD):
            async for chunk in request.stream():
                if (size := size + len(chunk)) > limit:
                    raise _too_large(limit)
                hold(len(chunk))
                chunks.append(chunk)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"the body was not whole within {LONGEST_UPLOAD:g} s") from None
    return b"".join(chunks)


def _unpacked(packed: bytes, limit: int) -> bytes:
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(400, f"Content-Encoding is gzip, but the body is not: {error}") from None
    if len(body) > limit:
        raise _too_large(limit)
    return body


def _too_large(limit: int) -> Refusal:
    return Refusal(413, f"the body is larger than the limit of {limit >> 20} MiB; send it in parts")
