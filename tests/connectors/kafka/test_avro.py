"""Avro's types in the fields that we read, and anything at all in those that we do not."""

import json
from datetime import UTC, datetime, timedelta
from uuid import UUID

import numpy as np
import pytest

from beliefwax.connectors.kafka.avro import AvroSchema
from beliefwax.schemas.decoding.batches import decode
from beliefwax.schemas.messages import Records
from tests.connectors.kafka.mock_registry import avro, episode_schema, record
from tests.support import NOON, episode

MOMENT = datetime.fromtimestamp(NOON / 1000, UTC)
ID = UUID("8d3f0c1e-5b7a-4c2d-9e6f-0a1b2c3d4e5f")
FIXED = {"type": "fixed", "name": "Sixteen", "size": 16}


def logical(kind, name, **more):
    return (kind if isinstance(kind, dict) else {"type": kind}) | {"logicalType": name, **more}


def read(name, kind, value, written_as, **in_field):
    """The event or the reason, for an episode whose field `name` is declared as `kind`.

    `written_as` is a type with the same bytes, which the writer will not object to.
    """
    declared = episode_schema(**{name: kind})
    declared["fields"][-1] |= in_field
    payload = avro(episode_schema(**{name: written_as}), episode(**{name: value}))
    as_json = AvroSchema([json.dumps(declared)]).to_json(payload)
    events, refused = decode(Records("episodes", "topic", [as_json], np.zeros(1, np.int64)))
    return refused.get(0) or events.to_pylist()[0]


@pytest.mark.parametrize("name", ["time", "ms"])
@pytest.mark.parametrize("zone", ["", "local-"])
@pytest.mark.parametrize(("unit", "per_ms"), [("millis", 1), ("micros", 10**3), ("nanos", 10**6)])
def test_any_timestamp_is_a_time(name, zone, unit, per_ms):
    kind = ["null", logical("long", f"{zone}timestamp-{unit}")]
    event = read(name, kind, (NOON + 123) * per_ms, ["null", "long"])
    assert event["time"] == MOMENT + timedelta(milliseconds=123)


@pytest.mark.parametrize("name", ["time", "ms"])
@pytest.mark.parametrize("count", [2**63 - 1, -(2**63), NOON * 1000, 0])
def test_a_time_out_of_range_is_refused_as_that(name, count):
    reason = read(name, logical("long", "timestamp-millis"), count, "long")
    assert reason.startswith(f"{name}: outside the years 1990 to 2200")


@pytest.mark.parametrize(
    ("kind", "value", "written_as", "expected"),
    [
        (logical(FIXED, "uuid"), ID.bytes, FIXED, str(ID)),
        (logical("string", "uuid"), str(ID).upper(), "string", str(ID).upper()),
        (logical("string", "uuid"), "depot", "string", "depot"),
        ("bytes", "dépôt".encode(), "bytes", "dépôt"),
        ("long", 2**63 - 1, "long", str(2**63 - 1)),
        (logical("bytes", "decimal", precision=38), (10**37 + 1).to_bytes(16), "bytes", 10**37 + 1),
    ],
)
def test_an_id_is_the_text_that_json_would_carry(kind, value, written_as, expected):
    assert read("location_id", kind, value, written_as)["location_id"] == str(expected)


@pytest.mark.parametrize(
    ("kind", "value", "written_as"),
    [
        (FIXED, ID.bytes, FIXED),
        ("bytes", b"\0\0\0\x0c", "bytes"),
        ("string", "dépôt".encode("latin-1"), "bytes"),
    ],
)
def test_an_id_that_is_not_text_is_refused_by_name(kind, value, written_as):
    assert read("location_id", kind, value, written_as).startswith("location_id: ")


ODD = [
    (logical("long", "timestamp-millis"), 2**63 - 1, "long"),
    (logical("long", "local-timestamp-micros"), -(2**63), "long"),
    (logical("int", "date"), 2**31 - 1, "int"),
    (logical("int", "time-millis"), -5, "int"),
    (logical("long", "time-micros"), 2**62, "long"),
    (logical("string", "uuid"), "", "string"),
    (logical(FIXED | {"size": 2}, "uuid"), b"\xff\xfe", FIXED | {"size": 2}),
    (logical("bytes", "decimal", precision=2, scale=9), b"\1", "bytes"),
    (logical("bytes", "decimal"), b"\xff", "bytes"),
    ("string", b"cut \xf0\x9f", "bytes"),
    ("double", float("-inf"), "double"),
    ({"type": "enum", "name": "E", "symbols": ["A"], "default": "B"}, 0, "int"),
]


@pytest.mark.parametrize(("kind", "value", "written_as"), ODD)
def test_an_odd_value_in_an_unused_field_sinks_nothing(kind, value, written_as):
    assert read("unused", kind, value, written_as)["episode_id"] == "ep-0"
    for name in ("emotion", "details"):
        inner = record("Inner", unused=kind), {"unused": value}, record("Inner", unused=written_as)
        assert read(name, *inner)["episode_id"] == "ep-0"


def test_an_invalid_default_sinks_nothing():
    assert read("unused", "string", "a", "string", default=None)["episode_id"] == "ep-0"


def test_an_unused_field_may_be_left_out_so_that_it_counts_against_no_limit():
    schema = episode_schema(unused="string")
    payload = avro(schema, episode(unused="\n" * 600_000))
    assert json.loads(AvroSchema([json.dumps(schema)]).to_json(payload, episode())) == episode()
