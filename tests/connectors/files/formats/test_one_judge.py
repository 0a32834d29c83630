"""Whatever way an event takes, it has one meaning."""

import json
from random import Random

import pyarrow as pa
import pytest

from beliefwax.connectors.files.formats import read_chunks
from beliefwax.schemas.catalog import STREAMS, ledgers
from beliefwax.schemas.decoding import judge, tables
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.ledgers import Json
from beliefwax.schemas.scenes import Scene
from beliefwax.schemas.tables import arrow_schema
from tests.connectors.files.formats.odd_tables import odd_csv, odd_parquet
from tests.connectors.files.formats.reading import decoded, outcome, read_file
from tests.fuzz import RULES, as_file, samples
from tests.support import Operator, episode

LEDGERS = ledgers(RULES)


def ledgers_from(path, stream):
    """Without what tells one file from another."""
    polls = [chunk.batch(stream, "test") for chunk in read_chunks(path, stream)]
    found = {}
    for name, rows in Operator().feed_records(*polls).rows.items():
        kinds = {
            c.name: c.type for c in LEDGERS[name].columns if c.name not in ("offset", "record")
        }
        found[name] = [
            {
                column: json.loads(row[column]) if kind is Json and row[column] else row[column]
                for column, kind in kinds.items()
            }
            for row in rows
        ]
    return found


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("stream", STREAMS)
def test_the_same_events_give_the_same_ledgers_in_every_format(save, stream, seed):
    random = Random(seed)
    events = [dict(event) for event in samples()[stream][:150] if random.random() < 0.8]
    events += random.sample(events, 2)
    for event in random.sample(events, 3):
        event["ms"] = 5
    expected = ledgers_from(save("x.jsonl", as_file(events, "jsonl")), stream)
    assert len(expected["dead_letters"]) >= 3
    assert expected[f"events_{stream}"]
    for form in ("json", "csv", "tsv", "parquet", "csv.zst"):
        assert ledgers_from(save(f"x.{form}", as_file(events, form)), stream) == expected, form


@pytest.mark.parametrize("make", [odd_csv, odd_parquet])
@pytest.mark.parametrize("stream", STREAMS)
def test_columns_give_what_the_judge_gives_for_each_row(save, stream, make):
    for seed in range(25):
        chunks = list(read_chunks(save("table", make(Random(seed), stream)), stream))
        assert outcome(chunks, stream) == outcome(chunks, stream, by_rows=True), seed


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("stream", STREAMS)
def test_only_a_doubtful_row_goes_to_the_judge(read, monkeypatch, stream, form):
    events, judged = [dict(event) for event in samples()[stream][:60]], []
    events[1]["ms"] = 5

    def decode_json(stream, values, refused):
        judged.extend(values)
        return judge.decode_json(stream, values, refused)

    monkeypatch.setattr(tables, "decode_json", decode_json)
    assert len(read(f"x.{form}", as_file(events, form), stream)[0]) == len(events) - 1
    assert [json.loads(value)["ms"] for value in judged] == [5]


def test_a_check_that_looks_at_values_sees_every_row(read, monkeypatch):
    def check(scene):
        if scene.actor == "b":
            raise InvalidEvent("not b")

    monkeypatch.setattr(Scene, "check", check)
    table = "id,room,type,actor\n1,r,enter,a\n2,r,enter,b\n3,r,enter,c\n"
    assert read("x.csv", table, "scenes")[1] == {3: "not b"}


TEXTS_THAT_LOOK_LIKE_MORE = {
    "episodes": [episode(location_id="NULL", target_id="", details={"a": {"B": "12"}, "c": None})],
    "vitals": [
        {"id": "v", "agent": "a", "ms": 1.8e12, "type": "history", "entry": entry}
        for entry in ("text", "12", "[1]", "", 12, {"a": None})
    ],
}


@pytest.mark.parametrize("stream", STREAMS)
def test_kept_events_read_back_as_input(save, caplog, stream):
    events = samples()[stream][:60] + TEXTS_THAT_LOOK_LIKE_MORE.get(stream, [])
    name = f"events_{stream}"
    kept = Operator().feed(stream, events).rows[name]
    path = save("kept.parquet", pa.Table.from_pylist(kept, arrow_schema(LEDGERS[name])))
    assert read_file(path, stream) == (decoded(events, stream), {})
    assert not caplog.text
