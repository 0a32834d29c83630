"""Users' tables as frames, and the frames that are refused whole."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from beliefwax.embedded import Models
from beliefwax.schemas.decoding import tables
from beliefwax.schemas.decoding.batches import decode
from beliefwax.schemas.errors import InvalidEvent
from beliefwax.schemas.frames import MAX_ROWS
from beliefwax.schemas.frames.converting import pieces
from beliefwax.schemas.frames.packing import pack
from beliefwax.schemas.frames.rows import frame_rows
from beliefwax.schemas.frames.unpacking import unpack
from beliefwax.schemas.messages import Records
from tests.fuzz import as_frame
from tests.support import NOON, encode, episode

EVENTS = [
    episode(n, owner_agent_id=n % 7, ms=NOON + 3_600_000 * n, emotion={"threat": 0.3})
    for n in range(120)
]
ARRAYS = {
    "episode_id": np.array([event["episode_id"] for event in EVENTS]),
    "owner_agent_id": np.arange(120) % 7,
    "location_id": ["depot"] * 120,
    "time": np.datetime64(NOON, "ms") + np.arange(120).astype("timedelta64[h]"),
    "tags": np.full((120, 1), "queue_served"),
    "emotion": {"threat": np.full(120, 0.3, np.float32)},
    "importance": np.full(120, 0.8, np.float32),
    "reliability": pd.Series([0.9] * 120),
}
TABLES = {
    "polars": pl.DataFrame(EVENTS).cast({"location_id": pl.Categorical}),
    "lazy": pl.LazyFrame(EVENTS),
    "pandas": pd.DataFrame(EVENTS).astype({"location_id": "category"}).set_index("episode_id"),
    "batches": pa.Table.from_batches(pa.Table.from_pylist(EVENTS).to_batches(50)),
    "arrays": ARRAYS,
}


def decoded(stream, columns):
    return decode(frame_rows(stream, "test", columns, np.arange(len(columns))))


def from_json(stream, events):
    return decode(Records(stream, "test", list(map(encode, events)), np.arange(len(events))))


@pytest.mark.parametrize("kind", TABLES)
def test_any_table_gives_the_events_that_its_json_does(kind):
    [rows] = pieces(TABLES[kind], "episodes")
    frames = [frame for frame, _ in pack(rows, 4000)]
    assert len(frames) > 1 and max(map(len, frames)) <= 4000
    columns = pa.concat_batches([unpack(frame, "episodes") for frame in frames])
    assert decoded("episodes", columns) == from_json("episodes", EVENTS)


def test_the_embedded_models_take_the_same_tables():
    by_columns, by_events = Models(), Models()
    assert by_columns.apply("episodes", ARRAYS) == by_events.apply("episodes", EVENTS)
    assert by_columns.query("beliefs").equals(by_events.query("beliefs"))
    assert by_columns.apply("episodes", pl.DataFrame(EVENTS).clear()) == []


@pytest.mark.parametrize(
    ("stream", "events"),
    [
        ("episodes", [episode(ms=text) for text in (str(NOON), "", "NA")]),
        ("episodes", [episode(time=text) for text in ("2026-01-01T00:00:00Z", "")]),
        (
            "vitals",
            [
                {"id": "v", "agent": "a", "type": "resources", "ms": NOON}
                | {"budgets": {"tokens": 5.0}, "nominal": {"tokens": 9}}
            ],
        ),
    ],
)
def test_columns_are_judged_as_json_is(stream, events, monkeypatch):
    monkeypatch.setattr(tables, "_FEW_ROWS", 0)
    assert decoded(stream, pa.RecordBatch.from_pylist(events)) == from_json(stream, events)


TEXT, SAME = pa.array(["x" * 2**16]), np.zeros(2**11, np.int8)
BOMBS = {
    "compressed": lambda: TEXT.take(SAME),
    "dictionary": lambda: pa.DictionaryArray.from_arrays(SAME, TEXT),
    "runs": lambda: pa.RunEndEncodedArray.from_arrays([len(SAME)], TEXT),
    "views": lambda: pa.chunked_array(pl.Series(TEXT).gather(SAME)),
    "nulls": lambda: pa.ListArray.from_arrays([0, 2**25], pa.nulls(2**25)),
}
POOLS = []  # a pool must outlive its buffers


@pytest.mark.parametrize("kind", BOMBS)
def test_a_small_frame_that_unpacks_past_the_limit_is_refused_unopened(kind):
    frame = as_frame(pa.table({"role": BOMBS[kind]()}), "zstd")
    large = as_frame(pa.table({"role": ["x" * 2**21]}), "zstd")
    assert len(frame) < 100_000
    usual = pa.default_memory_pool()
    POOLS.append(pa.proxy_memory_pool(usual))
    pa.set_memory_pool(POOLS[-1])
    try:
        with pytest.raises(InvalidEvent, match="unpacks to more than the limit of 64 MiB"):
            unpack(frame, "episodes")
        assert POOLS[-1].max_memory() < 2**20
        unpack(large, "episodes")
        assert POOLS[-1].max_memory() > 2**20
    finally:
        pa.set_memory_pool(usual)


def test_a_frame_that_is_refused_whole_says_why():
    table = pa.Table.from_pylist(EVENTS)
    sound = as_frame(table)
    with pa.ipc.new_file(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    frames = {
        "cut short or damaged": sound[:-100],
        "bytes follow the end": sound + sound,
        "not the file format": file.getvalue(),
        "limit of 250,000 rows": as_frame(pa.table({"tick": pa.nulls(MAX_ROWS + 1)})),
        "limit of 1,000 columns": as_frame(pa.table({str(n): [1] for n in range(1001)})),
        "two columns are named `tick`": as_frame(pa.table([[1], [2]], ["tick", "tick"])),
        "fill the same field": as_frame(pa.table({"episode_id": [1], "episodeId": [2]})),
        "tick: Arrow's decimal": as_frame(pa.table({"tick": pa.nulls(1, pa.decimal128(3, 10**9))})),
        "Invalid UTF8": sound.replace(b"ep-17", b"ep-\xff7"),
    }
    for reason, frame in frames.items():
        with pytest.raises(InvalidEvent, match=reason):
            unpack(frame, "episodes")
