import gzip
import json
from datetime import UTC, datetime

import pytest

from beliefwax.connectors.mapping import evaluate
from beliefwax.connectors.mapping.spec import load_map
from beliefwax.connectors.mapping.step import LEFT_OUT
from beliefwax.schemas.errors import BeliefwaxError
from tests.connectors.files.reading import Source
from tests.connectors.mapping.maps import details, mapped, write_map
from tests.fuzz import as_file
from tests.support import write_lines

FORMS = ["csv", "jsonl", "parquet"]


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_events(tmp_path, form):
    rows = [
        {"who": "007", "at": "2013-01-01T10:00:00Z", "stars": 4, "kind": "meal"},
        {"who": "NA", "at": "2013-01-01T11:00:00Z", "stars": 1, "kind": "meal"},
        {"who": "12", "at": "2013-01-01T12:00:00Z", "stars": None, "kind": "NA"},
    ]
    source = mapped(
        tmp_path,
        rows,
        form,
        where="who IS NOT NULL",
        location_id="'room-' || who",
        time="at + INTERVAL '1 hour'",
        tags=["'visit'", "kind"],
        reliability="COALESCE(stars / 5, 0.5)",
        details__x="stars",
    )
    events = source.run()
    fields = ("owner_agent_id", "location_id", "time", "tags", "importance", "reliability")
    assert [tuple(map(event.get, fields)) for event in events] == [
        ("007", "room-007", datetime(2013, 1, 1, 11, tzinfo=UTC), ["visit", "meal"], 1, 0.8),
        ("12", "room-12", datetime(2013, 1, 1, 13, tzinfo=UTC), ["visit"], 1, 0.5),
    ]
    assert details(events) == [4, None]
    assert source.counts == {("episodes", "ignored", LEFT_OUT): 1}


@pytest.mark.parametrize("at_most", [1, 1000])
@pytest.mark.parametrize(
    ("sql", "a", "b", "expected"),
    [
        ("a * 2", ["1", "1.5", "NA", "x"], None, [2, 3, None, "refused"]),
        ("a * 2", ["", "", "4"], None, [None, None, 8]),
        ("a * 2", ["x", "4"], None, ["refused", 8]),
        ("a * 60", ["05", "10"], None, [300, 600]),
        ("a > b", ["10", "9"], ["9", "10"], [True, False]),
        ("a > b", ["3/24/2026", "12/24/2026"], ["10/24/2026"] * 2, [False, True]),
        ("a + b", ["1", "2"], ["1", "2.5"], [2, 4.5]),
        ("a = 7", ["7", "7.0", "8"], None, [True, True, False]),
        ("COALESCE(a, 0) = 7", ["7", "7.0", ""], None, [True, True, False]),
        ("a = '007'", ["7", "007"], None, [False, True]),
        ("'n' || a", ["12", "007", "A7"], None, ["n12", "n007", "nA7"]),
        ("'n' || (a % 10)", ["12", "23"], None, ["n2", "n3"]),
        ("'n' || COALESCE(a, b)", ["12", ""], ["1", "007"], ["n12", "n007"]),
        ("LENGTH(a)", ["12", "007"], None, [2, 3]),
        ("ROUND(a) + LENGTH(b)", ["", "1.2"], ["", "abc"], [None, 4]),
        ("TRY_CAST(a AS DOUBLE)", ["1", "x"], None, [1, None]),
        ("CAST(a AS INT)", ["x", "1", "y"], None, ["refused", 1, "refused"]),
        ("EXTRACT(day FROM CAST(a AS TIMESTAMP))", ["2013-01-02T10:00:00Z"], None, [2]),
        ("EXTRACT(year FROM TO_TIMESTAMP(a))", ["1700000000"], None, [2023]),
        ("EXTRACT(day FROM STRPTIME(a, '%d/%m/%Y'))", ["03/04/2026", "?"], None, [3, "refused"]),
        ("CASE WHEN a THEN 1 ELSE 0 END", ["yes", "false"], None, [1, 0]),
        ("a / b", ["1", "1"], ["0", "4"], ["refused", 0.25]),
        ("a[2]", ['["x", "y"]'], None, ["y"]),
        ("ARRAY_SUM(a)", ["[1, 2.5]"], None, [3.5]),
    ],
)
def test_a_value_does_not_depend_on_the_batches(tmp_path, at_most, sql, a, b, expected):
    rows = [{"a": x, "b": y} for x, y in zip(a, b or a, strict=True)]
    source = mapped(tmp_path, rows, at_most=at_most, details__x=sql)
    events = source.run()
    by_line = dict(zip((event["offset"] for event in events), details(events), strict=True))
    by_line |= {line: "refused" for line, _, _ in source.dead_letters}
    assert [by_line[line] for line in sorted(by_line)] == expected


def test_types_stay_as_they_were_fixed_in_an_earlier_run(tmp_path):
    source = mapped(tmp_path, [{"a": 10, "b": 9}], details__x="a > b")
    assert details(source.run()) == [True]
    write_lines(tmp_path / "log.csv", [b"p,x,y", b"p,100,20"])
    assert details(source.run()) == [True]
    ((_, reason, _),) = source.dead_letters
    assert reason == "details.x: the column a holds no number here"


@pytest.mark.parametrize("form", FORMS)
def test_a_dead_letter_has_the_whole_row_unless_where_leaves_it_out(tmp_path, form):
    rows = [{"n": n, "unread": "kept"} for n in ("1", "x", "skip")]
    source = mapped(tmp_path, rows, form, where="n <> 'skip'", tick="n * 2")
    assert [event["tick"] for event in source.run()] == [2]
    ((_, reason, record),) = source.dead_letters
    assert reason.startswith("tick: ")
    assert json.loads(record) == {"who": "p1", "n": "x", "unread": "kept"}


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_nested_values_are_named_by_their_path(tmp_path, form):
    rows = [{"user": {"id": 7, "age": 30}, "labels": ["a", "b"]}, {"user": {"id": 8}, "labels": []}]
    lines = {"owner_agent_id": "user.id", "details__x": "user->>'age' + 1", "tags": "labels"}
    events = mapped(tmp_path, rows, form, **lines).run()
    assert [(e["owner_agent_id"], e["tags"]) for e in events] == [("7", ["a", "b"]), ("8", [])]
    assert details(events) == [31, None]


def test_json_is_refused_only_for_flaws_in_what_the_map_reads(tmp_path):
    lines = [b'{"who": "a", "n": NaN, "note": "\\ud83d"}', b"[1]", b'{"who": "b"', b'{"who": "c"}']
    maps = load_map(write_map(tmp_path, details__x="n"))
    source = Source(write_lines(tmp_path / "log.jsonl", lines), map=maps)
    assert [event["owner_agent_id"] for event in source.run()] == ["a", "c"]
    assert [record for _, _, record in source.dead_letters] == lines[1:3]


def test_decimal_commas_are_read_as_in_a_plain_table(tmp_path):
    path = write_lines(tmp_path / "log.csv", [b"who;a", b"p;0,5", b"q;1.234,5", b"r;1.234"])
    source = Source(path, map=load_map(write_map(tmp_path, details__x="a * 2")))
    assert details(source.run()) == [1, 2469]
    assert "is ambiguous" in source.dead_letters[0][1]


def test_default_ids_follow_the_content_and_tell_equal_rows_apart(tmp_path):
    maps = load_map(write_map(tmp_path))

    def ids(name, data):
        (tmp_path / name).write_bytes(data)
        return [event["episode_id"] for event in Source(tmp_path / name, map=maps).run()]

    first = ids("a.csv", b"who\np\np\nq\n")
    assert len(set(first)) == 3
    assert ids("b.csv.gz", gzip.compress(b"who\r\np\r\np\r\nq\r\n")) == first
    assert set(ids("c.csv", b"who\nq\np\nq\n")).isdisjoint(first)
    assert ids("d.csv", b"who\np\np\nr\n")[2] != first[2]


def test_one_file_feeds_each_table_whose_columns_it_has(tmp_path):
    (path := tmp_path / "map.toml").write_text(
        "[episodes]\nowner_agent_id = 'who'\ntags = 'kind'\n"
        "[merges]\nwhere = \"kind = 'merge'\"\nsession = 'who'\ncommit = 'sha'\ntime = 'at'"
    )
    rows = [{"who": "p", "kind": k, "sha": "abc", "at": "2026-01-01"} for k in ("merge", "edit")]
    (tmp_path / "both.csv").write_bytes(as_file(rows, "csv"))
    (tmp_path / "one.csv").write_bytes(as_file([{"who": "q", "kind": "edit"}], "csv"))
    read = {s: Source(tmp_path, stream=s, map=load_map(path)).run() for s in ("episodes", "merges")}
    assert {stream: len(events) for stream, events in read.items()} == {"episodes": 3, "merges": 1}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("is_moved", [False, True])
def test_another_map_is_refused_for_input_that_was_read(tmp_path, form, is_moved):
    source = mapped(tmp_path, [{"n": 1}], form)
    source.run()
    path = source.paths[0].rename(tmp_path / f"moved.{form}") if is_moved else source.paths[0]
    source.options["map"] = load_map(write_map(tmp_path, tick="n"))
    with pytest.raises(BeliefwaxError, match="under another map"):
        source.start(path)


@pytest.mark.parametrize(
    ("form", "lines", "cause"),
    [
        ("csv", {"tags": "visit"}, "reads visit, but the columns are who, n; .*'single quotes'"),
        ("parquet", {"tick": "m"}, "reads m, but the columns are who, n"),
        ("parquet", {"tick": "n.m"}, "the column n has no such field"),
        ("parquet", {"tick": "LENGTH(n)"}, r"\[episodes\] tick: "),
        ("csv", {"where": "n + 1"}, "where: it must be true or false"),
    ],
)
def test_a_map_that_does_not_suit_the_file_is_refused_before_the_run(tmp_path, form, lines, cause):
    with pytest.raises(BeliefwaxError, match=cause):
        mapped(tmp_path, [{"n": 1}], form, **lines).start()


def test_a_name_that_no_json_record_has_gets_a_warning(tmp_path, caplog):
    mapped(tmp_path, [{"stars": 1}], "jsonl", details__x="star").run()
    assert "the map reads star, which its first records lack; they have who, stars" in caplog.text


def column(values):
    return [{"x": value} for value in values]


@pytest.mark.parametrize("at_most", [1, 1000])
@pytest.mark.parametrize("start", [0, 2, 3])
def test_64_bit_ids_keep_every_digit_when_they_are_computed_with(tmp_path, at_most, start):
    ids = [12, 2**53 + 1, 2**63 - 1, 2**64 - 1, 5]
    ids = ids[start:] + ids[:start]
    rows = column(map(str, ids))
    source = mapped(
        tmp_path, rows, at_most=at_most, location_id="NULLIF(x, 0)", details__x="x % 10"
    )
    events = source.run()
    assert [event["location_id"] for event in events] == list(map(str, ids))
    assert details(events) == [each % 10 for each in ids]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("scale", [1, 1.0, 10**3, 10**6, 10**9])
def test_a_count_since_1970_is_a_time_in_any_unit(tmp_path, form, scale):
    (event,) = mapped(tmp_path, column([1772438400 * scale]), form, time="x").run()
    assert event["time"] == datetime(2026, 3, 2, 8, tzinfo=UTC)


def test_digits_that_may_be_a_date_are_not_taken_for_a_count(tmp_path):
    source = mapped(tmp_path, column(["2026030208", "202603020810", "20260302"]), time="x")
    assert [event["time"] for event in source.run()] == [datetime(2026, 3, 2, tzinfo=UTC)]
    assert ["STRPTIME" in reason for _, reason, _ in source.dead_letters] == [True, True]


def test_a_cast_does_not_guess_which_is_the_day(tmp_path):
    source = mapped(tmp_path, column(["03/04/2026", "03/24/2026"]), time="CAST(x AS TIMESTAMP)")
    assert [event["time"].day for event in source.run()] == [24]
    assert "ambiguous" in source.dead_letters[0][1]


def test_a_column_sorts_as_the_time_that_is_made_of_it(tmp_path):
    days = column(["03/04/2026", "24/03/2026", "01/05/2026"])
    source = mapped(tmp_path, days, time="STRPTIME(x, '%d/%m/%Y')", order_by="x")
    assert [event["time"].month for event in source.run()] == [3, 4, 5]


@pytest.mark.parametrize(
    "sql", ["EXTRACT(day FROM STRPTIME(x, '%d/%m/%Y'))", "CAST(SUBSTR(x, 1, 2) AS INT) + 0"]
)
def test_rows_that_fail_a_conversion_are_found_together(tmp_path, monkeypatch, sql):
    queries, select = [], evaluate.select
    monkeypatch.setattr(evaluate, "select", lambda *given: queries.append(1) or select(*given))
    source = mapped(tmp_path, column(["24/03/2026", "soon", "NA"] * 200), details__x=sql)
    assert details(source.run()) == [24, None] * 200
    assert [line for line, _, _ in source.dead_letters] == list(range(3, 602, 3))
    assert len(queries) < 20
