"""The page's styles and scripts, and the policy under which it may use nothing else."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

from xxhash import xxh64_hexdigest

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_SHARED, _OWN = "beliefwax.analytics.report", "beliefwax.service.explorer"
_SOURCES = {
    "explorer.css": ("text/css", (_SHARED, "parts.css"), (_OWN, "explorer.css")),
    "explorer.js": ("text/javascript", (_SHARED, "parts.js"), (_OWN, "explorer.js")),
    "plotly.js": ("text/javascript", ("plotly", "package_data/plotly.min.js")),
    "icon.svg": ("image/svg+xml", (_OWN, "icon.svg")),
}
ASSETS = tuple(_SOURCES)


class Asset(NamedTuple):
    media_type: str
    content: bytes


@cache
def asset(name: str) -> Asset:
    media_type, *sources = _SOURCES[name]
    contents = (files(package).joinpath(file).read_bytes() for package, file in sources)
    return Asset(str(media_type), b"\n".join(contents))


@cache
def asset_address(name: str) -> str:
    """It changes with the content, so a browser may keep that for good."""
    return f"assets/{name}?{xxh64_hexdigest(asset(name).content)}"
