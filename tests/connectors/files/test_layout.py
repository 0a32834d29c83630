import pytest

from beliefwax.connectors.mapping.spec import load_map
from beliefwax.schemas.errors import BeliefwaxError
from tests.connectors.files.reading import Source, numbers
from tests.connectors.mapping.maps import write_map
from tests.fuzz import as_file
from tests.support import episode, write_lines


def part(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_file(events, path.suffix[1:]))
    return path


@pytest.mark.parametrize("form", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize("named", ["table", "partitions", "files"])
def test_partitions_are_columns_and_equal_rows_in_two_are_both_read(tmp_path, form, named):
    table = tmp_path / "tick=7" / "episodes"
    row = {name: value for name, value in episode().items() if name != "location_id"}
    folders = [
        table / "channel=DIRECT" / "location_id=__HIVE_DEFAULT_PARTITION__",
        table / "channel=RUMOR" / "location_id=a%2Fb",
    ]
    files = [part(folder / f"data_0.{form}", [row]) for folder in folders]
    events = Source(*{"table": [table], "partitions": folders, "files": files}[named]).run()
    assert [(e["channel"], e["location_id"], e["tick"]) for e in events] == [
        ("DIRECT", None, None),
        ("RUMOR", "a/b", None),
    ]


@pytest.mark.parametrize("form", ["parquet", "csv", "jsonl"])
def test_a_files_own_column_wins_and_a_map_reads_partitions(tmp_path, form):
    path = part(tmp_path / "location_id=x" / "day=03" / f"episodes.{form}", [episode()])
    assert Source(path).run()[0]["location_id"] == "depot"
    maps = load_map(write_map(tmp_path, owner_agent_id="day", tick="day * 2"))
    (event,) = Source(path, map=maps).run()
    assert (event["owner_agent_id"], event["tick"]) == ("03", 6)


def test_what_a_job_has_not_committed_is_passed_over_and_its_markers_need_no_word(tmp_path, caplog):
    table = tmp_path / "episodes"
    part(table / "part-0.parquet", [episode(0)])
    part(table / "_temporary" / "0" / "episodes-1.parquet", [episode(1)])
    for marker in ("_SUCCESS", "_common_metadata", "_committed_12", ".part-0.parquet.crc"):
        write_lines(table / marker, [])
    assert numbers(Source(table).run()) == [0]
    (warning,) = caplog.messages
    assert "_temporary: its writer has not committed" in warning


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-1", "Paimon"),
        ("_spark_metadata/0", "Spark Structured Streaming"),
    ],
)
def test_a_table_with_a_log_is_refused_by_name_however_it_is_reached(tmp_path, log, kind):
    table = tmp_path / "lake" / "episodes"
    file = part(table / "data" / "channel=RUMOR" / "episodes.parquet", [episode()])
    write_lines(table / log, [b"{}"])
    for path in (table.parent, table, file.parent, file):
        with pytest.raises(BeliefwaxError, match=f"lake/episodes: this is .*{kind}"):
            Source(path).start()
