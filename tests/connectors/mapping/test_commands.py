"""Maps through the real commands."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import Store
from beliefwax.connectors.mapping.spec import load_map
from beliefwax.operators.runtime.decode import DecodeStep
from beliefwax.operators.runtime.time_order import LATE, TimeOrder
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.messages import Counters
from tests.connectors.files.reading import Source
from tests.connectors.kafka.mock_registry import LOGIN, MockRegistry, avro, episode_schema
from tests.connectors.kafka.test_registry import produce
from tests.connectors.mapping.maps import write_map
from tests.fuzz import as_file
from tests.support import NOON, beliefwax, encode, episode, write_lines

EXAMPLE = Path(__file__).parents[3] / "examples" / "flights"
FLIGHTS = ("--map", EXAMPLE / "map.toml", "--rules", EXAMPLE / "rules.toml")
LOG = """\
carrier,tailnum,dest,arr_delay,time_hour
UA,N1,ATL,60,2013-10-01T10:00:00Z
UA,N1,ATL,-5,2013-02-01T10:00:00Z
UA,NA,ATL,NA,2013-02-02T10:00:00Z
DL,N2,ORD,late,2013-02-03T10:00:00Z
DL,N2,ORD,15,2013-02-04T10:00:00Z
"""


@pytest.fixture
def flights(tmp_path):
    (path := tmp_path / "flights.csv").write_text(LOG)
    return path


@pytest.fixture
def registry():
    with MockRegistry().serving() as server:
        yield server


def counts(store):
    return Store(store).status().select("read", "applied", "ignored", "dead_letters").sum().row(0)


def punctuality(store):
    return dict(Store(store).beliefs().select("place", "punctuality").rows())


def test_the_flights_example_sorts_counts_and_keeps_what_it_refuses(flights, tmp_path):
    done = beliefwax("run", flights, *FLIGHTS, "--store", store := tmp_path / "out")
    assert counts(store) == (5, 3, 1, 1)
    # Each step is a tenth of the way to half the impact: February's 1, and then October's -1.
    assert punctuality(store) == pytest.approx({"ATL": 0.05 * 0.9 - 0.05, "ORD": 0.025})
    assert "`where` leaves it out" in done.stderr
    assert LATE not in done.stderr
    assert json.loads(Store(store).dead_letters()["record"].item())["carrier"] == "DL"


def test_a_pipe_is_mapped_in_its_own_order_with_a_warning(tmp_path):
    done = beliefwax("run", "-", *FLIGHTS, "--store", tmp_path, "--processes", 2, input=LOG)
    assert counts(tmp_path) == (5, 3, 1, 1)
    assert punctuality(tmp_path)["ATL"] == pytest.approx(-0.05 * 0.9 + 0.05)
    assert "`order_by` sorts only files" in done.stderr
    assert LATE in done.stderr


def test_a_dry_run_shows_each_outcome_and_writes_nothing(flights, tmp_path):
    shown = beliefwax("run", flights, *FLIGHTS, "--dry-run", cwd=tmp_path).stdout
    assert "leaves out 1 of the first 5 rows" in shown
    assert "flights.csv:3 would be applied" in shown
    assert "agent=N1  place=ATL  punctuality=0.05" in shown
    assert "flights.csv:5 would be a dead letter: details.arr_delay" in shown
    assert list(tmp_path.iterdir()) == [flights]


def test_a_dry_run_needs_no_map(tmp_path):
    events = [episode(1), episode(1), episode(2, tags=["\x1b[2J"]), b"{broken"]
    lines = b"\n".join(map(encode, events)).decode()
    shown = beliefwax("send", "-", "--dry-run", input=lines, cwd=tmp_path).stdout
    verdicts = [line.split(" would be ")[1] for line in shown.splitlines() if " would be " in line]
    assert [v.partition(":")[0] for v in verdicts] == [
        "applied",
        "a duplicate",
        "ignored",
        "a dead letter",
    ]
    assert "\x1b" not in shown


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("name", ["log", "episodes"])
def test_unknown_columns_get_a_starter_map_that_runs(tmp_path, form, name):
    row = {"User Name": "ann", "shop": "s1", "Created At": 1767225600, 'a "b"': 1, "end": 2}
    (path := tmp_path / f"{name}.{form}").write_bytes(as_file([row], form))
    with pytest.raises(BeliefwaxError, match="--map FILE") as refusal:
        Source(path).start()
    (starter := tmp_path / "map.toml").write_text("\n".join(refusal.value.__notes__))
    (event,) = Source(path, map=load_map(starter)).run()
    assert (event["owner_agent_id"], event["location_id"]) == ("ann", "s1")
    assert (event["time"].year, json.loads(event["details"])) == (2026, {"a_b": 1, "end": 2})


def test_a_log_with_a_few_of_some_streams_fields_gets_a_starter_map(tmp_path):
    row = {"id": 1, "ts": 1767225600123, "type": "visit", "user": {"id": 7}, "shop": "007"}
    (path := tmp_path / "app.jsonl").write_bytes(as_file([row], "jsonl"))
    with pytest.raises(BeliefwaxError, match="--map FILE") as refusal:
        Source(path).run()
    assert 'owner_agent_id = "user.id"' in "\n".join(refusal.value.__notes__)


def test_the_starter_map_is_printed_and_no_store_is_made(flights, tmp_path):
    printed = beliefwax("run", flights, status=1, cwd=tmp_path).stderr
    assert '\n[episodes]\ntime = "time_hour"\nowner_agent_id = "tailnum"\n' in printed
    assert list(tmp_path.iterdir()) == [flights]


@pytest.mark.parametrize(("hours", "late"), [([0, 20, 1, 24], 0), ([0, 100, 1, 2, 101], 2)])
def test_only_episodes_far_out_of_order_are_counted(tmp_path, hours, late):
    events = [episode(n, ms=NOON + hour * 3_600_000) for n, hour in enumerate(hours)]
    reader = Source(write_lines(tmp_path / "episodes.jsonl", events)).start().reader
    order, total = TimeOrder(), Counters()
    while reader.behind:
        items = order(list(DecodeStep()(reader.poll(Counters(), {"episodes": 2}))))
        for counters in (item for item in items if isinstance(item, Counters)):
            total.add(counters)
    assert total.counts["episodes", "warning", LATE] == late


def test_the_flow_loads_polars_only_for_a_map():
    code = "import sys, beliefwax.flows.dataflow; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_send_with_a_map_gives_what_a_run_over_the_file_does(broker, prefix, flights, tmp_path):
    kafka = ("--kafka", broker.address, "--topic-prefix", prefix)
    done = beliefwax("send", flights, *FLIGHTS, *kafka, "--create-topics")
    assert "`where` left out 1 row" in done.stderr
    beliefwax("run", *kafka, *FLIGHTS[2:], "--until-caught-up", "--store", tmp_path / "topic")
    beliefwax("run", flights, *FLIGHTS, "--store", tmp_path / "file")
    sent, read = (
        Store(tmp_path / name).ledger("belief_updates").select("episode_id", "punctuality")
        for name in ("topic", "file")
    )
    assert_frame_equal(sent, read, check_row_order=False)


def test_a_topic_of_json_and_avro_is_mapped_and_keeps_its_map(broker, prefix, registry, tmp_path):
    rows = [episode(n, owner_agent_id=f"00{n}", importance=n / 10) for n in range(4)]
    bad = encode(episode(9, importance="x"))
    frame = registry.register(schema := episode_schema())
    in_avro = [frame + avro(schema, row) for row in rows[:2]]
    produce(broker, topic := f"{prefix}rides", [*in_avro, *map(encode, rows[2:]), bad])
    (config := tmp_path / "client.properties").write_text(f"basic.auth.user.info={LOGIN}")
    lines = {"topic": topic, "where": "importance > 0", "owner_agent_id": "owner_agent_id"}
    lines |= {"location_id": "location_id", "tags": "tags", "reliability": "importance * 2"}
    kafka = ("--kafka", broker.address, "--kafka-config", config, "--schema-registry", registry.url)
    run = ("run", *kafka, "--until-caught-up", "--store", store := tmp_path / "out", "--map")

    shown = beliefwax(*run, write_map(tmp_path, **lines), "--dry-run").stdout
    assert f"{topic}[0]@1 would be applied" in shown
    assert not store.exists()

    beliefwax(*run, write_map(tmp_path, **lines))
    assert counts(store) == (5, 3, 1, 1)
    kept = Store(store).ledger("events_episodes").sort("offset")
    assert kept.select("episode_id", "owner_agent_id", "reliability").rows() == [
        (f"{topic}-0-{n}", f"00{n}", n / 5) for n in (1, 2, 3)
    ]
    assert Store(store).dead_letters()["record"].item() == bad
    refusal = beliefwax(*run, write_map(tmp_path, **lines, tick=1), status=1).stderr
    assert f"the topic {topic}: this store has read it under another map" in refusal
