"""A count since 1970 in `time`. Between 1990 and 2200, each unit has its own number of digits."""

import pyarrow as pa
import pyarrow.compute as pc

from beliefwax.schemas.events import EARLIEST_MS, LATEST_MS

_COUNT = r"^[0-9]{9,19}(\.[0-9]+)?$"
_DATE_AND_HOUR = r"^(199\d|20\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])([01]\d|2[0-3])$"
_UNSURE = (
    "this number is not plainly a count since 1970; "
    "say what it is, as in TO_TIMESTAMP(seconds) or STRPTIME(stamp, '%Y%m%d%H%M')"
)
_EPOCH = pa.timestamp("us")


def read_epochs(times: pa.Array) -> tuple[pa.Array, dict[int, str]]:
    """With each count written out as a time, and by index the counts that are in doubt."""
    if pa.types.is_floating(times.type):  # as text, Arrow would give it an exponent
        texts = [None if each is None else f"{each:f}" for each in times.to_pylist()]
        times = pa.array(texts, pa.string())
    elif pa.types.is_integer(times.type) or times.type == pa.large_string():
        times = times.cast(pa.string())
    if times.type != pa.string():
        return times, {}
    is_count = pc.match_substring_regex(times, _COUNT).fill_null(False)
    if not is_count.true_count:
        return times, {}
    counts = times.filter(is_count)
    moments = pa.array(map(_microseconds, counts.to_pylist()), _EPOCH).cast(pa.string())
    moments = pc.if_else(pc.match_substring_regex(counts, _DATE_AND_HOUR), None, moments)
    unsure = pc.indices_nonzero(is_count).filter(moments.is_null()).to_pylist()
    moments = pc.binary_join_element_wise(pc.replace_substring(moments, " ", "T"), "Z", "")
    return pc.replace_with_mask(times, is_count, moments), dict.fromkeys(unsure, _UNSURE)


def _microseconds(count: str) -> int | None:
    whole, _, fraction = count.partition(".")
    millionths = int(whole + fraction[:6].ljust(6, "0"))
    readings = (millionths // per_second for per_second in (1, 10**3, 10**6, 10**9))
    return next((us for us in readings if EARLIEST_MS <= us // 1000 <= LATEST_MS), None)
