import pytest

from beliefwax.schemas.decoding.records import Decoder
from beliefwax.schemas.places import Episode
from tests.support import encode, episode


def nested(depth, padding):
    """An episode whose field `extra`, which no decoder reads, brings it to this depth."""
    inner = b"[" * (depth - 1) + b"]" * (depth - 1)
    return b" " * padding + b'{"extra":' + inner + b"," + encode(episode())[1:]


@pytest.mark.parametrize("padding", range(0, 64, 7))
def test_the_limit_of_depth_is_exact_wherever_a_record_lies(padding):
    deep = nested(65, padding)
    values = [deep, nested(64, padding), *[encode(episode())] * 600, deep]
    events, refused = Decoder(Episode).many(values)
    assert len(events) == 601
    assert refused == dict.fromkeys((0, 602), "the JSON is nested deeper than the limit of 64")


def test_bad_utf8_is_refused_in_a_field_that_nothing_reads():
    bad = encode(episode(extra="x")).replace(b'"x"', b'"\xff"')
    events, refused = Decoder(Episode).many([encode(episode()), bad])
    assert len(events) == 1
    assert "UTF-8" in refused[1]
