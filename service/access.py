"""Who may reach the service. It stands before every route, MCP and the explorer among them."""

import hmac
import os
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.service.errors import Refusal, error_response

SHORTEST_TOKEN = 16

_PROBES = ("/healthz", "/readyz")
_CHECK_THEIR_OWN_WRITES = ("/mcp", "/mcp/")
_MAY_WRITE = "beliefwax.may_write"
_PROTECTIONS = {
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}


@dataclass(frozen=True)
class Access:
    """With no tokens, any program on this machine may read and write."""

    tokens: tuple[str, ...] = field(default=(), repr=False)
    read_tokens: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def from_environment(cls, host: str = "127.0.0.1") -> "Access":
        """For a server that binds `host`. Refuses any but a loopback address without a token."""
        access = cls(_tokens("BELIEFWAX_TOKEN"), _tokens("BELIEFWAX_READ_TOKEN"))
        if not (access.needs_token or is_loopback(host)):
            raise BeliefwaxError(
                f"--host {host}: other machines could reach this address, so it needs a token; "
                "set BELIEFWAX_TOKEN or BELIEFWAX_TOKEN_FILE (`openssl rand -hex 32` makes one)"
            )
        return access

    @property
    def needs_token(self) -> bool:
        return bool(self.tokens or self.read_tokens)

    def may_write(self, authorization: str) -> bool:
        """Raises if the caller may not even read."""
        if not self.needs_token:
            return True
        scheme, _, credentials = authorization.partition(" ")
        is_bearer = scheme.lower() == "bearer"
        given = credentials.strip().encode() if is_bearer else _password(scheme, credentials)
        writes, reads = _is_among(given, self.tokens), _is_among(given, self.read_tokens)
        if not (writes or reads):
            raise Refusal(
                401,
                "this server needs a valid token; send `Authorization: Bearer TOKEN`, "
                "or in a browser give it as the password",
                {"WWW-Authenticate": 'Basic realm="beliefwax", Bearer realm="beliefwax"'},
            )
        return writes and is_bearer  # a browser resends a password unasked, so that only reads


def require_write(connection: HTTPConnection) -> None:
    """The guard asks this of every POST but MCP's, whose tools must ask before they write."""
    if not connection.scope.get(_MAY_WRITE):
        raise Refusal(403, "this token may only read; to write, send a full token as a Bearer")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = list(message.get("headers", ()))
                taken = {name.lower() for name, _ in own}
                message["headers"] = own + [h for h in _PROTECTIONS.items() if h[0] not in taken]
            await send(message)

        app = self._app
        if scope["type"] != "lifespan":
            try:
                self._admit(scope)
            except Refusal as refusal:
                app = error_response(refusal.status, str(refusal), refusal.headers)
        await app(scope, receive, send_protected)

    def _admit(self, scope: Scope) -> None:
        headers, only_reads = Headers(scope=scope), scope.get("method") in ("GET", "HEAD")
        if not self._access.needs_token:  # a page that rebinds its name to us has no token
            _require_loopback_name(headers.get("host", ""))
        _require_own_origin(headers, only_reads)
        if only_reads and scope["path"] in _PROBES:
            return
        scope[_MAY_WRITE] = self._access.may_write(headers.get("authorization", ""))
        if not (only_reads or scope["path"] in _CHECK_THEIR_OWN_WRITES):
            require_write(HTTPConnection(scope))


def _require_loopback_name(host: str) -> None:
    with suppress(ValueError):
        if "@" not in host and is_loopback(urlsplit(f"//{host}").hostname or ""):
            return
    raise Refusal(
        403, "Host: use localhost or 127.0.0.1; any other name needs a server with a token"
    )


def _require_own_origin(headers: Headers, only_reads: bool) -> None:
    """Browsers send Origin with every POST, and Sec-Fetch-Site with an image or a script too."""
    own = [f"{scheme}://{headers.get('host', '').lower()}" for scheme in ("http", "https")]
    follows_a_link = only_reads and headers.get("sec-fetch-dest") == "document"
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_a_link
    if is_foreign or any(origin.lower() not in own for origin in headers.getlist("origin")):
        raise Refusal(403, "Origin: a page from another site may not use this server")


def _tokens(variable: str) -> tuple[str, ...]:
    """From the variable, and the file that VARIABLE_FILE names; several are split by spaces."""
    tokens = os.environ.get(variable, "").split()
    if path := os.environ.get(f"{variable}_FILE"):
        try:
            in_file = Path(path).read_text("utf-8-sig", "replace").split()
        except OSError as error:  # without the path, which may be a token in the wrong variable
            raise BeliefwaxError(f"{variable}_FILE: {error.strerror}") from None
        if not in_file:
            raise BeliefwaxError(f"{variable}_FILE: the file holds no token")
        tokens += in_file
    if any(len(token) < SHORTEST_TOKEN or not token.isascii() for token in tokens):
        raise BeliefwaxError(
            f"{variable}: a token needs {SHORTEST_TOKEN} ASCII characters or more; "
            "`openssl rand -hex 32` makes one"
        )
    return tuple(tokens)


def _password(scheme: str, credentials: str) -> bytes:
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return b64decode(credentials).partition(b":")[2]
    return b""


def _is_among(given: bytes, tokens: tuple[str, ...]) -> bool:
    """In a time that does not depend on how much of a token was right."""
    return sum(hmac.compare_digest(given, token.encode()) for token in tokens) > 0
