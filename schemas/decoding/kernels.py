"""Whole columns converted by Arrow, where their cells are in the plainest form.

A kernel gives None for a column that it does not know to be that plain. It never has a verdict
of its own: it only says which cells it cannot vouch for.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import inspect

from beliefwax.schemas.decoding import arrow_values
from beliefwax.schemas.decoding.arrow_values import Mask, mask, nulled
from beliefwax.schemas.decoding.cells import NO_TEXT, NO_VALUE, is_text_list
from beliefwax.schemas.decoding.layout import Field
from beliefwax.schemas.decoding.normalise import bare
from beliefwax.schemas.events import EARLIEST_MS, LATEST_MS

TIME = pa.timestamp("us", "UTC")

_JSON_NUMBER = r"^(0|-?[1-9][0-9]{0,14}|-?(0|[1-9][0-9]{0,5})\.[0-9]{0,24}[1-9])$"
_TWO_WAYS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_CLOCK = r"[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?"
_TIME = rf"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}({_CLOCK}(Z|[+-][0-9]{{2}}:[0-9]{{2}})?)?$"
_MICROSECONDS = {"s": 10**6, "ms": 1000, "us": 1}
_EXACT_INTEGERS = 2**53


class Converted(NamedTuple):
    values: pa.Array
    """Null where the cell is absent."""
    is_doubtful: Mask | bool = False


def convert(field: Field, cells: pa.Array, mark: str | None) -> Converted | None:
    """A free-form member, such as `details.wait_ticks`, is given as its JSON text."""
    kind, is_exact_text = field.kind, field.is_exact and cells.type == pa.string()
    match kind:
        case inspect.StrType(pattern=None):
            return _texts(kind, cells, field.is_exact)
        case inspect.IntType(multiple_of=None) | inspect.FloatType(multiple_of=None):
            return None if is_exact_text else _numbers(kind, cells, mark)
        case inspect.DateTimeType():
            return None if is_exact_text and _has_no_values(cells) else _times(cells)
        case inspect.CollectionType() if is_text_list(kind):
            return _lists(kind, cells)
        case inspect.AnyType():
            return _json_numbers(cells, mark, field.is_exact)
    return None


def _texts(kind: inspect.StrType, cells: pa.Array, is_exact: bool) -> Converted | None:
    if pa.types.is_integer(cells.type):
        cells = cells.cast(pa.string())
    elif cells.type == pa.binary() and arrow_values.is_valid(text := cells.view(pa.string())):
        has_controls = _codes(cells).min(initial=32) < 32
        cells = cells if has_controls else text
    if cells.type != pa.string():
        return None
    cells = cells if is_exact else _without(cells, NO_TEXT, (_codes(cells) == ord("N")).any())
    return Converted(cells, _has_bad_length(kind, cells))


def _has_bad_length(kind: inspect.StrType, texts: pa.Array) -> Mask | bool:
    if kind.min_length is None and kind.max_length is None:
        return False
    sizes = pc.utf8_length(texts) if (kind.min_length or 0) > 1 else pc.binary_length(texts)
    return _is_outside(sizes, kind.min_length, kind.max_length)


def _lists(kind: inspect.CollectionType, cells: pa.Array) -> Converted | None:
    item = bare(kind.item_type)
    assert isinstance(item, inspect.StrType)
    if cells.type != pa.list_(pa.string()) or item.pattern:
        return None
    items = cells.flatten()
    if items.null_count or np.any(_has_bad_length(item, items)):
        return None
    return Converted(cells, _is_outside(cells.value_lengths(), kind.min_length, kind.max_length))


def _numbers(
    kind: inspect.IntType | inspect.FloatType, cells: pa.Array, mark: str | None
) -> Converted | None:
    if cells.type == pa.string():
        numbers = _parsed_numbers(cells, mark)
    elif pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        numbers = _without_nan(arrow_values.widened(cells).cast(pa.float64(), safe=False))
    else:
        numbers = None
    if numbers is None:
        return None
    least = max(bound for bound in (kind.ge, _next(kind.gt, np.inf), -1e308) if bound is not None)
    most = min(bound for bound in (kind.le, _next(kind.lt, -np.inf), 1e308) if bound is not None)
    is_doubtful = _is_outside(numbers, float(least), float(most))
    if isinstance(kind, inspect.FloatType):
        return Converted(numbers, is_doubtful)
    is_doubtful |= _is_outside(numbers, 1.0 - _EXACT_INTEGERS, _EXACT_INTEGERS - 1.0)
    if not pa.types.is_integer(cells.type):
        is_doubtful |= mask(pc.not_equal(pc.floor(numbers), numbers))
    return Converted(numbers.cast(pa.int64(), safe=False), is_doubtful)


def _json_numbers(cells: pa.Array, mark: str | None, is_exact: bool) -> Converted | None:
    if cells.type == pa.string() and not is_exact:
        texts = _matching(cells, _JSON_NUMBER)
        return None if texts is None or _is_ambiguous(texts, mark) else Converted(texts)
    if pa.types.is_integer(cells.type):
        return Converted(cells.cast(pa.string()))
    if not pa.types.is_floating(cells.type):
        return None
    numbers = _without_nan(arrow_values.widened(cells))
    return Converted(numbers.cast(pa.string()), mask(pc.is_inf(numbers)))


def _parsed_numbers(texts: pa.Array, mark: str | None) -> pa.Array | None:
    try:
        numbers = _without_no_values(texts).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return None if pc.is_nan(numbers).true_count or _is_ambiguous(texts, mark) else numbers


def _is_ambiguous(texts: pa.Array, mark: str | None) -> bool:
    return mark != "." and pc.match_substring_regex(texts, _TWO_WAYS).true_count > 0


def _times(cells: pa.Array) -> Converted | None:
    if cells.type == pa.string():
        cells = _parsed_times(cells)
    if cells is None or not pa.types.is_timestamp(cells.type):
        return None
    counts = arrow_values.numbers(cells.view(pa.int64()))
    if cells.type.unit == "ns":
        micros = counts // 1000 + (counts % 1000 >= 500)
    else:
        scale = _MICROSECONDS[cells.type.unit]
        micros = counts.clip(0, LATEST_MS * 1000 // scale + 1) * scale  # so that none wraps round
    times = pa.array(micros, TIME, mask=mask(cells.is_null()))
    is_outside = _is_outside(times.view(pa.int64()), EARLIEST_MS * 1000, LATEST_MS * 1000)
    return Converted(times, is_outside)


def _parsed_times(texts: pa.Array) -> pa.Array | None:
    texts = _matching(texts, _TIME)
    for zone in () if texts is None else ("UTC", None):
        try:
            if len(texts) > texts.null_count:  # a cast that fails is slow, so try one first
                texts.drop_null()[:1].cast(pa.timestamp("ns", zone))
            return texts.cast(pa.timestamp("ns", zone))
        except pa.ArrowInvalid:
            continue
    return None


def _matching(texts: pa.Array, pattern: str) -> pa.Array | None:
    """With null for what is absent, if all the others match."""
    texts = _without_no_values(texts)
    return None if pc.match_substring_regex(texts, pattern).false_count else texts


def _has_no_values(texts: pa.Array) -> bool:
    return bool(_without_no_values(texts).null_count > texts.null_count)


def _without_no_values(texts: pa.Array) -> pa.Array:
    codes = _codes(texts)
    may_have = codes.max(initial=0) > ord("9") or (codes == ord("-")).any()
    return _without(texts, NO_VALUE, may_have)


def _without(texts: pa.Array, absent: Collection[str], may_have: Any) -> pa.Array:
    """With null for what is empty or absent. A look at the bytes often rules out the latter."""
    if may_have:
        return nulled(texts, pc.is_in(texts, pa.array(["", *absent])))
    return nulled(texts, pc.equal(pc.binary_length(texts), pa.scalar(0, pa.int32())))


def _without_nan(numbers: pa.Array) -> pa.Array:
    return nulled(numbers, pc.is_nan(numbers))


def _codes(texts: pa.Array) -> Any:
    return np.frombuffer(arrow_values.content(texts), np.uint8)


def _next(bound: float | None, towards: float) -> float | None:
    return None if bound is None else float(np.nextafter(bound, towards))


def _is_outside(values: pa.Array, least: Any, most: Any) -> Mask:
    numbers = arrow_values.numbers(values)
    is_outside = np.zeros(len(values), np.bool_)
    if least is not None:
        is_outside |= numbers < least
    if most is not None:
        is_outside |= numbers > most
    return is_outside & mask(values.is_valid()) if values.null_count else is_outside
