"""A query string, read by the options' declarations."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec
from starlette.datastructures import QueryParams

from beliefwax.analytics.query import Result, brief
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.query_options import TIMES, Option, from_texts, option
from beliefwax.service.limits import MAX_VALUES

_EXPECTED = {int: "a whole number", float: "a number", bool: "true or false"}


def options_of(result: Result) -> dict[str, Option]:
    return {name: option(name) for name in (*result.filters, *result.options)}


def parse(parameters: QueryParams, known: Mapping[str, Option]) -> dict[str, Any]:
    """The values that were given. A name may be spelt as its flag is: `as-of` for `as_of`."""
    if len(parameters.multi_items()) > MAX_VALUES:
        raise BeliefwaxError(f"over the limit of {MAX_VALUES:,} parameters; ask in parts")
    texts = defaultdict(list)
    for spelling, text in parameters.multi_items():
        if (name := spelling.replace("-", "_")) not in known:
            raise BeliefwaxError(
                f"no parameter is called `{brief(spelling)}` here; use {', '.join(known)}"
            )
        texts[name].append(text)
    return {name: _value(name, known[name].type, own) for name, own in texts.items()}


def _value(name: str, kind: Any, texts: list[str]) -> Any:
    if kind == list[str]:
        return from_texts(name, texts)
    if len(texts) > 1:
        raise BeliefwaxError(f"{name}: given {len(texts)} times, and it takes one value")
    if kind is bool and not texts[0]:  # a bare `?why`, as on the command line
        return True
    if name in TIMES:  # a zone's `+` arrives as a space, unless it was escaped
        return re.sub(r"(:[\d.]+) (?=\d\d(:?\d\d)?$)", r"\1+", texts[0])
    try:
        value = msgspec.convert(texts[0], kind, strict=False)
    except msgspec.ValidationError:
        value = math.nan
    if isinstance(value, float) and not math.isfinite(value):
        raise BeliefwaxError(f"{name}: expected {_EXPECTED[kind]}, not `{brief(texts[0])}`")
    return value
