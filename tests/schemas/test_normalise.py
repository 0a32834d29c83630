from datetime import UTC, datetime

import pytest

from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.dates import read_time
from beliefwax.schemas.decoding.records import Decoder
from beliefwax.schemas.errors import InvalidEvent
from tests.support import encode, episode

VITAL = {"id": "v", "agent": "a", "type": "outcome", "capability": "c"}


@pytest.mark.parametrize(
    ("stream", "loose", "clean"),
    [
        ("episodes", episode(tags="queue_served", importance=" 0.8", channel=None), episode()),
        ("episodes", episode(channel="Rumor", tier="2"), episode(channel="RUMOR", tier=2)),
        ("episodes", episode(episode_id=2**64), episode(episode_id=str(2**64))),
        ("vitals", VITAL | {"outcome": "TRUE"}, VITAL | {"outcome": True}),
        ("vitals", VITAL | {"outcome": "0.5"}, VITAL | {"outcome": 0.5}),
    ],
)
def test_spelling_is_forgiven(stream, loose, clean):
    decode = Decoder(STREAMS[stream]).one
    assert decode(encode(loose)) == decode(encode(clean))


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-24 13:05",
        "2026/3/24 13:05:00 UTC",
        "24.03.2026 14:05 +01",
        "24/03/2026 13:05",
        "3/24/2026 1:05 PM",
        "24-Mar-2026 13:05",
        "March 24th, 2026 at 1:05pm",
        "Tue, 24 Mar 2026 08:05:00 -0500",
        "Tue Mar 24 2026 14:05:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_the_usual_spellings_of_a_moment(text):
    time = read_time("time", text)
    assert time.replace(tzinfo=time.tzinfo or UTC) == datetime(2026, 3, 24, 13, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/04/2026", "`03/04/2026` is ambiguous"),
        ("3-4-2026 12:00", "ambiguous"),
        ("24/03/26", "ambiguous"),
        ("2026-03-24 13:05 EST", "expected ISO 8601"),
        ("2026-02-30", "expected ISO 8601"),
        ("2026030411111", "epoch numbers go in ms"),
    ],
)
def test_a_doubtful_moment_is_refused_by_name(text, cause):
    with pytest.raises(InvalidEvent, match=f"time: .*{cause}"):
        Decoder(STREAMS["episodes"]).one(encode(episode(time=text)))
