import json
import random
import re
import signal
import subprocess

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from beliefwax.analytics import Store
from beliefwax.connectors.kafka.admin import Admin
from beliefwax.connectors.kafka.settings import KafkaSettings
from beliefwax.producer.simulator import simulate
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding.records import MAX_RECORD_BYTES, Decoder
from beliefwax.schemas.errors import InvalidEvent
from tests.producer.topics import closed_port, read_topic
from tests.support import COMMAND, beliefwax, encode, episode, wait_for, write_lines
from tests.tools import require_tool

ODD_RECORDS = {
    "episodes": [
        b'{"episode_id": broken}',
        b'{"episode_id": "\xff"}',
        episode(1, importance=7),
        episode(2, details={"wait_ticks": "long"}),
        episode(3, owner_agent_id=12, channel="rumor", ms=1_780_000_000_000),
    ],
    "scenes": [{"id": "late", "room": "empty", "type": "leave", "actor": "nobody"}],
}
POSITIONS = ("source", "partition", "offset", "row", "seq")


def send(broker, prefix, *arguments, **options):
    return beliefwax(
        "send", *arguments, "--kafka", broker.address, "--topic-prefix", prefix, **options
    )


def drain(broker, prefix, store):
    kafka = ("--kafka", broker.address, "--topic-prefix", prefix)
    beliefwax("run", *kafka, "--until-caught-up", "--store", store)
    return Store(store)


def assert_same_results(store, expected, but=()):
    for ledger in ("belief_updates", "scene_updates", "memory_changes", "vital_updates"):
        frames = (each.ledger(ledger).drop(POSITIONS, strict=False) for each in (store, expected))
        assert_frame_equal(*(frame.sort(frame.columns) for frame in frames), check_exact=True)
    by = "day,engineer,repo,kind"
    assert_frame_equal(store.team_yield(by=by), expected.team_yield(by=by))
    letters = [
        each.ledger("dead_letters").drop(*POSITIONS, *but, strict=False)
        for each in (store, expected)
    ]
    assert_frame_equal(*letters, check_row_order=False)
    assert len(letters[0]) == 5


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Every stream with some odd records, and what a run over those files gives."""
    folder, store = tmp_path_factory.mktemp("events"), tmp_path_factory.mktemp("store")
    simulate(folder, events=2000, agents=10)
    for stream, records in ODD_RECORDS.items():
        write_lines(folder / f"{stream}.jsonl", records)
    beliefwax("run", folder, "--store", store)
    return folder, Store(store)


def test_send_then_run_equals_a_run_over_the_files(broker, prefix, files, tmp_path):
    folder, expected = files
    done = send(broker, prefix, folder, "--create-topics", "--partitions", 3)
    assert_same_results(drain(broker, prefix, tmp_path), expected)
    assert "episodes.jsonl:1123: importance: expected" in done.stderr
    assert "Sent 2,006 records" in done.stderr
    assert "episodes: 1,125, 4 of them bad" in done.stderr
    assert done.stdout == ""

    messages = read_topic(broker, prefix + "episodes")
    lines = (folder / "episodes.jsonl").read_bytes().splitlines()
    assert sorted(message.value() for message in messages) == sorted(lines)
    assert {message.partition() for message in messages} == {0, 1, 2}
    keys = {message.value(): message.key() for message in messages}
    assert [keys[line] for line in lines[-5:]] == [None, None, None, b"agent-1", b"12"]


def test_send_as_arrow_then_run_equals_a_run_over_the_files(broker, prefix, files, tmp_path):
    folder, expected = files
    done = send(broker, prefix, folder, "--arrow", "--create-topics", "--partitions", 3)
    store = drain(broker, prefix, tmp_path)
    assert_same_results(store, expected, but=["record"])  # a row is written anew, as JSON
    own_time = pl.when(~pl.col("dated_by_kafka")).then("time").alias("time")
    for ledger in (f"events_{stream}" for stream in STREAMS):
        kept = (
            each.ledger(ledger).with_columns(own_time).drop(*POSITIONS, "dated_by_kafka")
            for each in (store, expected)
        )
        assert_frame_equal(*kept, check_row_order=False, check_exact=True)
    counts = (each.query("status").drop("position", "lag", "updated") for each in (store, expected))
    assert_frame_equal(*counts)
    assert "episodes.jsonl:1123: importance: expected" in done.stderr
    assert "episodes: 1,125, 4 of them bad" in done.stderr
    assert len(read_topic(broker, prefix + "episodes")) < 20


def test_kcat_then_run_equals_a_run_over_the_files(broker, prefix, files, tmp_path):
    kcat = require_tool("kcat")
    folder, expected = files
    Admin(KafkaSettings(broker.address)).create([prefix + stream for stream in STREAMS], 3)
    for stream, kind in STREAMS.items():
        keyed = b""
        for line in (folder / f"{stream}.jsonl").read_bytes().splitlines():
            try:
                key = Decoder(kind).one(line).key()
            except InvalidEvent:
                key = "bad"
            keyed += b"%s\t%s\n" % (key.encode(), line)
        command = [kcat, "-P", "-b", broker.address, "-t", prefix + stream, "-K", "\t"]
        subprocess.run(command, input=keyed, check=True, timeout=60)
    assert_same_results(drain(broker, prefix, tmp_path), expected)


def test_a_record_that_lacks_its_time_is_not_dated_by_the_sending(broker, prefix, tmp_path):
    file = write_lines(tmp_path / "merges.jsonl", [{"session": "s", "commit": "c"}] * 60)
    write_lines(file, [{"session": "s", "commit": "c", "ms": 1_780_000_000_000}])
    done = send(broker, prefix, file, "--create-topics")
    assert "merges.jsonl:1: time: missing" in done.stderr
    assert done.stderr.count("time: missing") == 50
    store = drain(broker, prefix, tmp_path / "out")
    assert store.dead_letters()["reason"].str.starts_with("time: missing").sum() == 60


def test_a_piped_table_goes_as_json_and_its_ambiguous_row_is_a_dead_letter(
    broker, prefix, tmp_path
):
    table = (
        "episode_id;owner_agent_id;location_id;tags;importance;reliability;details.wait_ticks\n"
        "ep-1;agent-1;depot;queue_served;1;1;12\n"
        "ep-2;agent-1;depot;queue_served;1;1;1.250\n"
    )
    done = send(broker, prefix, "episodes=-", "--create-topics", input=table)
    assert re.search(r":3: details\.wait_ticks: .*ambiguous", done.stderr)
    store = drain(broker, prefix, tmp_path)
    assert store.ledger("belief_updates")["episode_id"].to_list() == ["ep-1"]
    assert len(store.dead_letters()) == 1


def test_a_record_at_the_limit_goes_and_one_past_it_is_reported(broker, prefix, tmp_path):
    room = MAX_RECORD_BYTES - len(encode(episode(note="")))
    noise = random.Random(1).randbytes(room).hex()  # which lz4 cannot shrink
    records = [episode(0, note=noise[:room]), episode(1, note=noise[: room + 1]), episode(2)]
    file = write_lines(tmp_path / "episodes.jsonl", records)
    done = send(broker, prefix, file, "--create-topics", status=1)
    assert "episodes.jsonl:2: not sent: the record is larger than the limit of 1 MiB" in done.stderr
    sent = [json.loads(message.value()) for message in read_topic(broker, prefix + "episodes")]
    assert sent == [records[0], records[2]]


def test_the_rules_decide_what_is_bad_and_all_bad_is_a_failure(broker, prefix, tmp_path):
    file = write_lines(tmp_path / "episodes.jsonl", [episode(details={"price": "dear"})])
    rules = tmp_path / "rules.toml"
    rules.write_text('[places.tags.paid]\nfairness = {detail = "price", bands = [{impact = 0.1}]}')
    done = send(broker, prefix, file, "--create-topics", "--rules", rules, status=1)
    assert "episodes.jsonl:1: details.price" in done.stderr
    assert "every record is bad" in done.stderr


def test_nothing_is_sent_while_a_topic_is_missing(broker, prefix, files):
    Admin(KafkaSettings(broker.address)).create([prefix + "answers"], 1)
    done = send(broker, prefix, files[0], status=1)
    assert "does not exist" in done.stderr
    assert "--create-topics" in done.stderr
    assert read_topic(broker, prefix + "answers") == []


def test_a_missing_file_is_named_before_kafka_is_tried(tmp_path):
    with closed_port() as address:
        done = beliefwax("send", tmp_path / "episodes.jsonl", "--kafka", address, status=1)
    assert "no such file" in done.stderr


def test_a_live_simulation_feeds_every_topic_until_stopped(broker, prefix, tmp_path):
    admin, topics = Admin(KafkaSettings(broker.address)), [prefix + stream for stream in STREAMS]
    flags = ["--kafka", broker.address, "--topic-prefix", prefix, "--create-topics"]

    def topics_with_records():
        ends = admin.ends(admin.describe(topics).topics)
        return {topic for (topic, _), end in ends.items() if end}

    command = [*COMMAND, "simulate", *flags, "--rate", "2000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as simulator:
        try:
            wait_for(lambda: topics_with_records() == set(topics))
        finally:
            simulator.send_signal(signal.SIGTERM)
        said = simulator.communicate(timeout=60)[1]
    assert simulator.returncode == 0
    status = drain(broker, prefix, tmp_path).status()
    assert f"Sent {status['read'].sum():,} events" in said
    assert status["dead_letters"].sum() == status["duplicates"].sum() == 0
