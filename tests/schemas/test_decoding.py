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


def flawed(flaw, **changes):
    return encode(episode(**changes)).replace(b'"FLAW"', flaw)


CUT, CUT_BYTES = rb'"cut \ud83d"', b'"cut \xf0\x9f"'


@pytest.mark.parametrize("flaw", [CUT, CUT_BYTES, b"NaN", b"[-Infinity]", b"1e999", b"9" * 5000])
@pytest.mark.parametrize("importance", [0.8, "0.8"], ids=["strict", "lenient"])
def test_a_flaw_in_a_field_that_nothing_reads_does_not_matter(flaw, importance):
    values = [flawed(flaw, importance=importance, note="FLAW", emotion={"joy": "FLAW"})]
    assert Decoder(Episode).many(values) == Decoder(Episode).many([encode(episode())])


@pytest.mark.parametrize(
    ("flaw", "kept"), [(CUT, "cut \ufffd"), (b"NaN", "nan"), (b"1e999", "inf")]
)
def test_a_flaw_in_the_details_is_kept_as_text(flaw, kept):
    assert Decoder(Episode).one(flawed(flaw, details={"note": "FLAW"})).details == {"note": kept}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (flawed(CUT, location_id="FLAW"), "location_id: the text is cut inside a character"),
        (flawed(CUT, channel="FLAW"), "channel: `cut \ufffd` is not one of"),
        (flawed(CUT_BYTES, location_id="FLAW"), "not valid UTF-8"),
        (flawed(b"NaN", emotion={"threat": "FLAW"}), "emotion.threat: NaN"),
        (flawed(CUT + b" 1", note="FLAW"), "not valid JSON: Expecting ','"),
        (b"\1" + bytes(16) + b"\2ab", "for Avro, give --schema-registry"),
    ],
)
def test_a_flaw_in_a_field_that_is_read_is_named(record, reason):
    events, refused = Decoder(Episode).many([encode(episode()), record])
    assert len(events) == 1
    assert reason in refused[1]
