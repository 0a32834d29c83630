"""Logs that lose their tail, or whose bytes change, on a broker's disk."""

import os
import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from beliefwax.connectors.kafka.errors import Diverged
from beliefwax.connectors.kafka.positions import Positions
from beliefwax.connectors.kafka.survey import survey
from beliefwax.schemas.errors import BeliefwaxError
from deploy.local.broker import Broker, create_topic, total_offsets
from tests.conftest import require_kafka
from tests.connectors.kafka.reading import Reading, subscription
from tests.faults.harness import QUICK, Flow, episodes, produce, producer, read_count, refused
from tests.support import beliefwax, encode

CUT = ("regrown", "command", "marker", "level", "short")
DAMAGED = ("flipped", "length", "flipped-behind")


def topic(case):
    return f"{case}.episodes"


def segment(broker, case):
    return broker.folder / "data" / f"{topic(case)}-0" / f"{0:020}.log"


def send(broker, case, start, end):
    produce(broker.address, topic(case), episodes(start, end))


def restart(broker, cases):
    broker.start()
    total_offsets(broker.address, [topic(case) for case in cases])


@pytest.fixture(scope="module")
def harmed(tmp_path_factory):
    """Each topic had two batches of 5 records, and was read. Then the second batch was harmed.

    `live` has readers that were under way throughout, and `saved` their positions.
    """
    require_kafka()
    folder, cases = tmp_path_factory.mktemp("harmed"), (*CUT, *DAMAGED, "intact")
    with ExitStack() as running:
        broker = running.enter_context(Broker(folder / "kafka"))
        first_batch, live = {}, {}
        for case in cases:
            create_topic(broker.address, topic(case))
            send(broker, case, 0, 5)
            first_batch[case] = segment(broker, case).stat().st_size
            send(broker, case, 5, 10)
            live[case] = running.enter_context(Reading(subscription(broker.address, f"{case}.")))
        saved = {case: live[case].take(10).reader.snapshot() for case in cases}
        source = ("--kafka", broker.address, "--topic-prefix", "command.")
        flow = running.enter_context(Flow(*source, "--store", folder / "store", *QUICK))
        flow.until(lambda: read_count(folder / "store") == 10)

        with flow.frozen():
            broker.stop()
            for case in CUT:
                os.truncate(segment(broker, case), first_batch[case])
            restart(broker, cases)
            for case in DAMAGED:  # only now, or the broker would refuse to start
                with segment(broker, case).open("r+b") as log:
                    at = first_batch[case]
                    log.seek(at + 8 if case == "length" else log.read().index(b"0.8", at))
                    log.write(bytes(4) if case == "length" else b"0.0")
            for case in ("regrown", "command", "intact", "flipped", "flipped-behind"):
                send(broker, case, 100, 110)
            send(broker, "level", 100, 105)
            client = producer(broker.address, **{"transactional.id": "marker"})
            client.init_transactions(60)
            for start, end in ((100, 104), (104, 110)):  # offset 9 becomes a commit's marker
                client.begin_transaction()
                for event in episodes(start, end):
                    client.produce(topic("marker"), encode(event))
                client.commit_transaction()
        yield SimpleNamespace(
            address=broker.address,
            live=live,
            saved=saved,
            flow=flow,
            source=source,
            store=folder / "store",
        )


@pytest.mark.parametrize("case", ["regrown", "marker", "level", "short"])
def test_a_truncated_log_is_refused_between_runs_and_in_a_live_one(harmed, case):
    subscribed, saved = subscription(harmed.address, f"{case}."), harmed.saved[case]
    message = f"{topic(case)}, partition 0: the log was truncated"
    with pytest.raises(Diverged, match=message):
        survey(subscribed, Positions.of([saved]))
    with Reading(subscribed, saved) as unsurveyed, pytest.raises(Diverged, match=message):
        unsurveyed.take(1)
    with pytest.raises(Diverged, match=message):
        harmed.live[case].take(11)


def test_the_command_ends_and_then_refuses_with_nothing_of_the_new_log_in_the_store(harmed):
    assert "the log was truncated" in harmed.flow.ends(1)
    assert "the log was truncated" in refused(harmed.store, *harmed.source, "--until-caught-up")
    assert read_count(harmed.store) == 10


def test_a_new_leader_epoch_alone_stops_nothing(harmed):
    assert harmed.live["intact"].take(20).ticks() == [*range(10), *range(100, 110)]


@pytest.mark.parametrize("case", ["intact", "flipped-behind"])
def test_a_saved_position_goes_on_even_if_what_it_has_read_is_damaged(harmed, case):
    subscribed = subscription(harmed.address, f"{case}.", until_caught_up=True)
    with Reading(subscribed, harmed.saved[case]) as reading:
        assert reading.take(10).ticks() == [*range(100, 110)]


def test_a_position_of_format_1_goes_on_and_is_checked_from_then(harmed):
    saved = {key: harmed.saved["intact"][key] for key in ("ids", "offsets")}
    with Reading(subscription(harmed.address, "intact.", until_caught_up=True), saved) as reading:
        assert reading.take(10).ticks() == [*range(100, 110)]
        offset, epoch, _ = reading.reader.snapshot()["last"][topic("intact"), 0]
    assert offset == 19
    assert epoch > harmed.saved["intact"]["last"][topic("intact"), 0][1] >= 0


def test_a_changed_byte_ends_the_run(harmed, tmp_path):
    source = ("--kafka", harmed.address, "--topic-prefix", "flipped.", "--until-caught-up")
    said = beliefwax("run", *source, "--store", tmp_path, status=1).stderr
    assert "the topic flipped.episodes, partition 0, at offset 5" in said
    assert "CRC" in said
    assert read_count(tmp_path) <= 5


def test_a_batch_that_the_broker_cannot_read_ends_the_run(harmed):
    with (
        Reading(subscription(harmed.address, "length.", until_caught_up=True)) as reading,
        pytest.raises(BeliefwaxError, match=r"length.episodes, partition 0, at .* \(INVALID_MSG\)"),
    ):
        reading.take(6)


def test_a_cluster_restored_from_a_backup_has_no_new_epoch_and_is_refused(own_broker, tmp_path):
    broker = own_broker()
    subscribed = subscription(broker.address, "same.")
    data, where = broker.folder / "data", (topic("same"), 0)
    create_topic(broker.address, topic("same"))
    send(broker, "same", 0, 5)
    broker.stop()
    shutil.copytree(data, tmp_path / "backup")
    restart(broker, ["same"])
    send(broker, "same", 5, 10)
    with Reading(subscribed) as live:
        saved = live.take(10).reader.snapshot()
        broker.kill()
        shutil.rmtree(data)
        (tmp_path / "backup").rename(data)
        restart(broker, ["same"])
        send(broker, "same", 100, 110)
        with pytest.raises(Diverged, match="holds other records"):
            live.take(11)
    with pytest.raises(Diverged, match="holds other records"):
        survey(subscribed, Positions.of([saved]))
    with Reading(subscribed) as again:
        assert again.take(15).reader.snapshot()["last"][where][1] == saved["last"][where][1]
