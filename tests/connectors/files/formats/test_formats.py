import gzip
import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beliefwax.connectors.files.formats import content, parser, read_chunks
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError
from tests.connectors.files.formats.reading import decoded
from tests.fuzz import FORMATS, as_file, samples
from tests.support import encode, episode

EVENTS = [
    episode(
        episode_id="007",
        location_id="dépôt; east",
        tags=["queue_denied", "harsh"],
        emotion={"arousal": 0.25},
        tick=1200,
    ),
    episode(episode_id="9007199254740993", importance=1),
]
HEADER = "episode_id,owner_agent_id,location_id,tags,importance,reliability,emotion.arousal,tick\n"
ROWS = (
    '007,agent-1,"dépôt; east",queue_denied|harsh,0.8,0.9,0.25,1200\n'
    "9007199254740993,agent-1,depot,queue_served,1,0.9,,\n"
)
CSV = HEADER + ROWS
LINES = as_file(EVENTS, "jsonl").decode()


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("stream", STREAMS)
def test_every_stream_reads_the_same_in_every_format(read, stream, form):
    events = samples()[stream][:40]
    assert read(f"x.{form}", as_file(events, form), stream) == (decoded(events, stream), {})


@pytest.mark.parametrize("block_bytes", [1, 13, 2**20])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.jsonl", "\ufeff" + LINES.replace("\n", "\r\n\r\n").rstrip()),
        ("x.jsonl", LINES.replace("\n", "\r")),
        ("x.jsonl", json.dumps(EVENTS, indent=2)),
        ("x.json", LINES),
        ("x.json", json.dumps([{"note": '"],\\', **event} for event in EVENTS])),
        ("x.json", "\n".join(json.dumps(event, indent=2) for event in EVENTS)),
        ("x.txt", LINES),
        ("x.txt", CSV),
        ("x.CSV", "\ufeff" + CSV.replace("\n", "\r\n\r\n").rstrip()),
        ("x.csv", CSV.replace("\n", "\r")),
        ("x.csv", "Episodes, by time\n,,,\n\n" + CSV + ",,,,,,,\n"),
        ("x.csv", HEADER.upper().replace("_", " ").replace(".", " ") + ROWS),
        ("x.csv", CSV.replace(",", ", ").replace("1200", '"1,200"')),
        ("x.csv", CSV.replace(",", ";").replace("0.", "0,").replace("1200", "1.200")),
        ("x.csv", CSV.replace("0.8", "80%").replace(",,\n", ",NaN,NA\n")),
        ("x.csv", CSV.replace("queue_denied|harsh", "['queue_denied' 'harsh']")),
        ("x.csv", CSV.replace("queue_denied|harsh", '"queue_denied, harsh"')),
        ("x.csv", HEADER + HEADER.join(ROWS.splitlines(keepends=True))),
        ("x.csv", pd.DataFrame(EVENTS).to_csv()),
        ("x.csv", pd.json_normalize(EVENTS).to_csv()),
        ("x.tsv", CSV.replace(",", "\t")),
    ],
    ids=lambda value: value[:8],
)
def test_a_file_as_people_save_it_gives_the_clean_result(
    read, monkeypatch, name, text, block_bytes
):
    monkeypatch.setattr(content, "BLOCK_BYTES", block_bytes)
    assert read(name, text) == (decoded(EVENTS), {})


def test_parquets_own_types(read):
    columns = {
        "Episode ID": pa.array([2**63 + 1, 2], pa.uint64()),
        "owner_agent_id": pa.array(["agent-1"] * 2).dictionary_encode(),
        "location_id": [b"depot"] * 2,
        "tags": [["queue_served"]] * 2,
        "importance": pa.array([0.8] * 2, pa.float32()),
        "reliability": [Decimal("0.90")] * 2,
        "emotion": [{"arousal": 0.5}, {"arousal": float("nan")}],
        "details": pa.array([[("wait_ticks", 3)], None], pa.map_(pa.string(), pa.int8())),
        "tick": [float("nan"), 7.0],
        "time": pa.array([1_772_625_600 * 10**9 + 1, None], pa.timestamp("ns", "Europe/Oslo")),
    }
    pq.write_table(pa.table(columns), file := io.BytesIO())
    first = episode(episode_id=2**63 + 1, emotion={"arousal": 0.5}, details={"wait_ticks": 3})
    first["time"] = datetime(2026, 3, 4, 12, tzinfo=UTC).isoformat()
    assert read("x.parquet", file.getvalue()) == (
        decoded([first, episode(episode_id="2", tick=7)]),
        {},
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"e,a,depot, east,t,0.5,0.5,0,1", "more cells than the header"),
        (b'e,a,"depot,t,0.5,0.5,0,1', "quoted cell"),
        (b'e,a,depot,t,1,1,0,"1,234"', "tick: a number such as 1,234 or 1.234 is ambiguous"),
        (b"e,a,depot,t,high,1,0,1", "importance: expected a number"),
        (b"e,a,depot,t,1e999,1,0,1", "importance"),
        (b"e,a," + b"x" * 2**21, "1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_row_is_refused_by_its_line_and_its_neighbours_are_read(read, row, cause):
    events, reasons = read("x.csv", HEADER.encode() + row + b"\n" + ROWS.encode())
    assert events == decoded(EVENTS)
    assert list(reasons) == [2]
    assert cause in reasons[2]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (encode(episode(importance=float("nan"))), "importance: NaN"),
        (encode(episode(channel="gossip")), "channel: `gossip` is not one of"),
        (b'{"a": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested deeper"),
        (b'{"a": "' + b"x" * 5_000_000 + b'"}', "1 MiB"),
        (b'{"location_id": "d\xe9p\xf4t"}', "not valid UTF-8"),
        (b'{"a": nope}', "not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("name", ["x.jsonl", "x.json"])
def test_a_bad_record_is_refused_and_its_neighbours_are_read(read, name, record, cause):
    records = [record, *map(encode, EVENTS)]
    data = b"\n".join(records) if name == "x.jsonl" else b"[" + b",".join(records) + b"]"
    events, reasons = read(name, data)
    assert events == decoded(EVENTS)
    assert cause in reasons[1]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("x.csv", CSV.encode("latin-1"), "line 2 is not UTF-8"),
        ("x.csv", CSV.encode("utf-16"), "UTF-16"),
        ("x.jsonl", LINES.encode("utf-16-be"), "UTF-16"),
        ("x.csv", ROWS, "no header found"),
        ("x.csv", CSV.replace("importance", "weight"), "need a column for importance"),
        ("x.csv", CSV.replace("tick", "Tags"), "`tags` and `Tags` fill the same field"),
        ("x.csv", b"PK\3\4", "workbook"),
        ("x.jsonl.gz", as_file(EVENTS, "jsonl.gz")[:-9], "gzip data is cut short"),
        ("x.csv.zst", as_file(EVENTS, "csv.zst")[:-9], "zstd data is cut short"),
        ("x.parquet", as_file(EVENTS, "parquet")[:-9], "Parquet data is cut short"),
    ],
    ids=lambda value: value[:12],
)
def test_an_unreadable_file_is_named_with_the_cause(read, name, data, cause):
    with pytest.raises(BeliefwaxError, match=f"{name}: .*{cause}"):
        read(name, data)


def test_a_compressed_record_with_no_end_is_given_up(read, monkeypatch, caplog):
    monkeypatch.setattr(parser, "_RUNAWAY_BYTES", 2**23)
    events, reasons = read("x.jsonl.gz", gzip.compress(LINES.encode() + b"x" * 2**24))
    assert events == decoded(EVENTS)
    assert "1 MiB" in reasons[3]
    assert "the rest is not read" in caplog.text


def test_a_long_text_that_parquet_repeats_is_unpacked_a_few_rows_at_a_time(tmp_path):
    table = pa.Table.from_pylist([episode(location_id="x" * 500_000)] * 40)
    pq.write_table(table, path := tmp_path / "x.parquet")
    sizes = [chunk.size for chunk in read_chunks(path)]
    assert sum(sizes) == 40
    assert max(sizes) <= 20


def test_what_is_not_read_is_mentioned(read, caplog):
    read("x.csv", CSV.replace("location_id", "place").replace("agent-1", "NA"))
    read("x.jsonl", encode(episode(**{"emotion.arousal": 1})) + b"\n")
    assert "not fields of episodes, so not read: place" in caplog.text
    assert "`NA` in the column owner_agent_id is read as text" in caplog.text
    assert "`emotion.arousal` is not read; did you mean `arousal` in `emotion`?" in caplog.text
