"""What common tools write, and what must not sink a record or a file."""

import io
import json
import re
import uuid
from datetime import datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beliefwax.connectors.files.formats import FileRecords, content, read_chunks
from beliefwax.connectors.files.formats.chunks import InputFile
from beliefwax.schemas.errors import BeliefwaxError
from tests.connectors.files.formats.reading import decoded, read_file
from tests.fuzz import as_file, samples
from tests.support import encode, episode

EVENTS = [episode(number, details={"note": '"}{\\'}) for number in range(3)]
RECORDS = [encode(event).decode() for event in EVENTS]
HEADER = "episode_id,owner_agent_id,location_id,tags,importance,reliability"
ROW = "ep-0,agent-1,depot,queue_served,0.8,0.9"


@pytest.fixture(params=[3, 2**20])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(content, "BLOCK_BYTES", request.param)


def table_of(count=1, **columns):
    table = pa.Table.from_pylist([episode(number) for number in range(count)])
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


@pytest.mark.parametrize("name", ["x.json", "x.jsonl", "x"])
@pytest.mark.parametrize("form", ["{}{}{}", "{} {} {}\n", "{}\n{}{}\n", "{}{}\r\n{}"])
def test_objects_with_nothing_between_them(save, any_blocks, name, form):
    path = save(name, form.format(*RECORDS))
    assert read_file(path) == (decoded(EVENTS), {})
    assert [line for chunk in read_chunks(path) for line in chunk.lines] == [1, 2, 3]


def test_joined_objects_may_fill_a_line_of_any_length(read):
    assert len(read("x.json", RECORDS[0] * 20_000)[0]) == 20_000


def test_joined_objects_that_arrive_one_by_one(save):
    path, lines = save("x.jsonl", ""), []
    with FileRecords(InputFile(path, "episodes"), follow=True) as records:
        for record in RECORDS:
            with path.open("a") as file:
                file.write(record)
            lines += [line for chunk in iter(records.next_chunk, None) for line in chunk.lines]
    assert lines == [1, 2, 3]


@pytest.mark.parametrize("name", ["x.json", "x.jsonl", "x"])
@pytest.mark.parametrize(
    "junk", ["// nightly\n", '[INFO] a 5" disk\n\nrows: {3}, done\n', ")]}'\n"]
)
@pytest.mark.parametrize(
    "data",
    [
        json.dumps(EVENTS, indent=1),
        "\n".join(RECORDS),
        "\n".join(json.dumps(event, indent=1) for event in EVENTS),
    ],
    ids=["array", "lines", "indented"],
)
def test_text_before_json_costs_one_dead_letter_that_names_it(read, any_blocks, name, junk, data):
    if name == "x.jsonl" and data.startswith("{\n"):
        name = "x.json"
    events, reasons = read(name, junk + data)
    assert events == decoded(EVENTS)
    (reason,) = reasons.values()
    assert f"from `{junk.splitlines()[0]}` on" in reason


def test_text_before_an_array_on_its_line(read):
    events, reasons = read("x.json", f"data = {json.dumps(EVENTS)}")
    assert (events, len(reasons)) == (decoded(EVENTS), 1)


def test_a_first_line_that_is_cut_is_no_array(read):
    events, reasons = read("x.jsonl", "\n".join([':[{"a":1}],"b":[', *RECORDS]))
    assert (events, list(reasons)) == (decoded(EVENTS), [1])


def test_backslash_quotes_are_read_with_the_option_that_the_error_names(read):
    rows = [r'e,a,"the \"old\", C:\\",t,1,1,"{\"n\":1}"', r"f,a,C:\temp,t,1,1,\N"]
    text = "\n".join([f"{HEADER},details", *rows, ""])
    with pytest.raises(BeliefwaxError, match=r"x\.csv: in line 2, .*--backslash-quotes"):
        read("x.csv", text)
    events, reasons = read("x.csv", text, backslash_quotes=True)
    assert not reasons
    assert [(event["location_id"], event["details"]) for event in events] == [
        ('the "old", C:\\', {"n": 1}),
        ("C:\\temp", None),
    ]


def test_a_backslash_before_a_closing_quote_is_text(read):
    assert read("x.csv", f'{HEADER}\ne,a,"C:\\",t,1,1\n')[0][0]["location_id"] == "C:\\"


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        ("tags", '{a,"b, c","d\\"e",NULL}', ["a", "b, c", 'd"e']),
        ("tags", "[a, 'b, c', NULL]", ["a", "b, c"]),
        ("tags", "['it\\'s \"so\"', 'b']", ['it\'s "so"', "b"]),
        ("tags", '[\n  "a",\n  null\n]', ["a"]),
        ("emotion", "{'arousal': 0.5, 'threat': NULL}", {"arousal": 0.5}),
        ("emotion", "{'arousal': np.float64(0.5), 'threat': nan}", {"arousal": 0.5}),
        ("emotion", "{arousal=0.5, threat=null}", {"arousal": 0.5}),
        ("emotion", '"arousal"=>"0.5", "threat"=>NULL', {"arousal": 0.5}),
        ("details", "{a -> 1, b -> two words}", {"a": 1, "b": "two words"}),
        (
            "details",
            "{'a': [true, 007], 'b': {'c': 'x, y'}}",
            {"a": [True, "007"], "b": {"c": "x, y"}},
        ),
        ("details", "[('a', 1)]", {"a": 1}),
        ("details", '[{"key": "a", "value": 1}]', {"a": 1}),
        ("details", '{"a": 1}', {"a": 1}),
    ],
)
def test_nested_cells_as_databases_print_them(read, column, cell, value):
    expected = (decoded([episode(**{column: value})]), {})
    assert read("x.csv", as_file([episode(**{column: cell})], "csv")) == expected
    if not cell.startswith("[("):
        assert read("x.jsonl", as_file([episode(**{column: cell})], "jsonl")) == expected


@pytest.mark.parametrize("cell", ["(0.5,0.1)", "{0.5, 0.1}"])
def test_values_with_no_names_are_refused(read, cell):
    reasons = read("x.csv", as_file([episode(emotion=cell)], "csv"))[1]
    assert re.match("emotion: expected .*object", reasons[2])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("stream", ["episodes", "answers", "scenes"])
def test_what_duckdb_exports(save, stream, suffix):
    events = samples()[stream][:80]
    source = save("in.jsonl", as_file(events, "jsonl"))
    duckdb.read_json(str(source)).query("t", "FROM t").create_view("v")
    duckdb.sql(f"COPY v TO '{(path := source.with_suffix('.' + suffix))}'")
    assert read_file(path, stream) == (decoded(events, stream), {})


def test_bytes_that_are_not_utf8_in_a_csv_column_that_is_not_read(read):
    text = f"{HEADER},caf\xe9\n{ROW},th\xe9\n".encode("latin-1")
    assert read("x.csv", text) == (decoded([episode()]), {})


ODD_COLUMNS = {
    "far": pa.array([2**62], pa.timestamp("us", "Nowhere/Land")),
    "span": pa.array([2**62], pa.duration("ns")),
    "not_utf8": pa.array([b"\xff"]).view(pa.string()),
    "twice": pa.array([[("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int8())),
    "nested_keys": pa.array([[([1], 2)]], pa.map_(pa.list_(pa.int8()), pa.int8())),
    "half": pa.array([0.5], pa.float32()).cast(pa.float16()),
    "tensor": pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(pa.float32(), [2]), pa.array([[1, 2]], pa.list_(pa.float32(), 2))
    ),
    "uuid": pa.array([uuid.UUID(int=1).bytes], pa.uuid()),
    "json": pa.array(["{}"], pa.json_()),
    "day": pa.array([2**31 - 1], pa.date32()),
    "views": pa.array([["a"]], pa.large_list(pa.string_view())),
    "nothing": pa.array([[None]], pa.list_(pa.null())),
    "picture": pa.array([bytes(2**21)]),
}


@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_an_odd_parquet_column_sinks_nothing(save, name):
    odd = ODD_COLUMNS[name]
    path = save("x.parquet", table_of(odd=odd, emotion=pa.StructArray.from_arrays([odd], ["odd"])))
    assert read_file(path) == (decoded([episode()]), {})
    (chunk,) = read_chunks(path, needs=frozenset(["location_id"]))
    assert not chunk.refused
    assert chunk.identity() == next(read_chunks(path, needs=frozenset(["tags"]))).identity()
    assert json.loads(chunk.original(0))["location_id"] == "depot"
    if name != "picture":
        events, reasons = read_file(save("y.parquet", table_of(**{"details.odd": odd})))
        assert (list(events[0]["details"]), reasons) == (["odd"], {})


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        (pa.array([12.0]), "12"),
        (pa.array([1e10], pa.float32()), "10000000000"),
        (pa.array([12]).cast(pa.decimal128(30, 2)), "12"),
        (pa.array(["dépôt".encode()]), "dépôt"),
        (pa.array([b"ab"], pa.binary(2)), "ab"),
        (ODD_COLUMNS["uuid"], "00000000-0000-0000-0000-000000000001"),
    ],
)
def test_an_id_is_the_same_in_any_of_parquets_types(read, ids, text):
    assert read("x.parquet", table_of(location_id=ids))[0][0]["location_id"] == text


@pytest.mark.parametrize("raw", [b"\x9f\x01", b"\0\0\0\x0c", b"d\xe9p"])
def test_an_id_of_bytes_that_are_not_text_is_refused_and_kept(save, raw):
    path = save("x.parquet", table_of(2, location_id=[raw, b"depot"]))
    events, reasons = read_file(path)
    assert events == decoded([episode(1)])
    assert reasons[1].startswith("location_id: bytes that are not text")
    assert raw.hex().encode() in next(read_chunks(path)).original(0)


@pytest.mark.parametrize("int96", [True, False])
def test_a_time_out_of_range_never_wraps_round(save, int96):
    times = pa.array([datetime(2626, 3, 24), datetime(1441, 9, 1), datetime(2026, 3, 24)])
    path = save("x.parquet", table_of(3, time=times), use_deprecated_int96_timestamps=int96)
    events, reasons = read_file(path)
    assert [event["time"].year for event in events] == [2026]
    assert all("outside the years" in reasons[row] for row in (1, 2))


@pytest.mark.parametrize("as_text", [False, True])
def test_too_many_tags_are_refused_and_not_unpacked_whole(save, as_text):
    many = "|".join(["tag"] * 20_000) if as_text else ["tag"] * 20_000
    path = save("x.parquet", table_of(3, tags=[many, many, "t" if as_text else ["t"]]))
    events, reasons = read_file(path)
    assert len(events) == 1
    assert reasons == dict.fromkeys((1, 2), "tags: more than the limit of 1,000")
    assert len(json.loads(next(read_chunks(path)).original(0))["tags"]) == 1001


def test_too_many_tags_in_json(read):
    events = [episode(tags=["t"] * 1001), episode(tags="t|" * 1001), episode(tags=["t"] * 1000)]
    reasons = read("x.jsonl", as_file(events, "jsonl"))[1]
    assert reasons == dict.fromkeys((1, 2), "tags: more than the limit of 1,000")


def test_a_parquet_cell_past_the_limit_is_refused_and_cannot_be_run_again_without_it(save, read):
    path = save("x.parquet", table_of(2, target_id=["x" * 2**21, None]))
    assert read_file(path) == (
        decoded([episode(1)]),
        {1: "the record is larger than the limit of 1 MiB"},
    )
    assert read("again.jsonl", next(read_chunks(path)).original(0) + b"\n")[0] == []


def test_small_row_groups_are_read_together(save):
    pq.write_table(table_of(500), file := io.BytesIO(), row_group_size=5)
    assert [chunk.size for chunk in read_chunks(save("x.parquet", file.getvalue()))] == [500]
