"""The page's styles and scripts, and the policy under which it may use nothing else."""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from xxhash import xxh64_hexdigest

_EMPTY = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"  # plotly.js fills an empty sheet
POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY}; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_SHARED, _OWN = "beliefwax.analytics.report", "beliefwax.service.explorer"
_SOURCES = {
    "explorer.css": ("text/css", [(_SHARED, "parts.css"), (_OWN, "explorer.css")]),
    "explorer.js": ("text/javascript", [(_SHARED, "parts.js"), (_OWN, "explorer.js")]),
    "plotly.js": ("text/javascript", [("plotly", "package_data/plotly.min.js")]),
    "icon.svg": ("image/svg+xml", [(_OWN, "icon.svg")]),
}
ASSETS = tuple(_SOURCES)


class Asset(NamedTuple):
    media_type: str
    content: bytes


@cache
def asset(name: str) -> Asset:
    media_type, sources = _SOURCES[name]
    contents = (files(package).joinpath(file).read_bytes() for package, file in sources)
    return Asset(media_type, b"\n".join(contents))


@cache
def unwanted_styles() -> list[str]:
    """plotly.js adds inline styles for its maps, unless it finds elements with these ids."""
    found = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', asset("plotly.js").content)
    return [each.decode() for each in found]


@cache
def asset_address(name: str) -> str:
    """It changes with the content, so a browser may keep that for good."""
    return f"assets/{name}?{xxh64_hexdigest(asset(name).content)}"
