"""The ledgers `events_STREAM` hold every event whole, in an order that gives the same results."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.event_columns import event_schema, to_events
from beliefwax.schemas.messages import Records
from beliefwax.schemas.rules import rules_from
from tests.support import NOON, Operator, encode, episode

SAMPLES = Path(__file__).parent.parent / "format_1" / "before"
NOT_THE_EVENTS = {"source", "partition", "offset", "seq"}


def results(operator):
    """Every model's rows, less where their records stood."""
    return {
        ledger: sorted(
            repr({k: v for k, v in row.items() if k not in NOT_THE_EVENTS}) for row in rows
        )
        for ledger, rows in operator.rows.items()
        if ledger != "dead_letters" and not ledger.startswith("events_")
    }


@pytest.mark.parametrize("stream", STREAMS)
def test_kept_events_give_the_same_rows_again(stream):
    lines = (SAMPLES / f"{stream}.jsonl").read_bytes().splitlines()
    first = Operator().feed(stream, lines[::2]).restart().feed(stream, lines)
    kept = sorted(first.rows[f"events_{stream}"], key=lambda row: row["seq"])
    events = to_events(stream, pa.RecordBatch.from_pylist(kept, event_schema(stream)))
    again = Operator().feed(stream, events)
    assert len({row["seq"] for row in kept}) == len(kept) > len(lines)
    assert results(again) == results(first)
    assert again.outcomes["duplicates"] == first.outcomes["duplicates"] > 0


def test_what_a_model_ignores_or_refuses_is_kept_and_what_does_not_decode_is_not():
    refused = episode(3, details={"wait_ticks": "long", "note": [1, {"deep": None}]})
    events = [episode(1), episode(1), episode(2, tags=["song"]), refused, b"{broken"]
    operator = Operator().feed("episodes", events)
    kept = operator.rows["events_episodes"]
    assert [row["episode_id"] for row in kept] == ["ep-1", "ep-1", "ep-2", "ep-3"]
    assert [row["ended"] for row in kept] == ["applied", "duplicate", "ignored", "refused"]
    assert [row["why_ignored"] for row in kept] == [None, None, "no rule for the tag `song`", None]
    assert json.loads(kept[-1]["details"]) == refused["details"]
    assert operator.outcomes == {"applied": 1, "duplicates": 1, "ignored": 1, "dead_letters": 2}
    assert [row["record"] for row in operator.rows["dead_letters"]] == [b"{broken", encode(refused)]
    assert operator.feed("episodes", [episode(3)]).outcomes["applied"] == 2


def test_an_event_is_kept_with_its_resolved_time():
    values = [encode(episode(1, ms=NOON)), encode(episode(2)), encode(episode(3))]
    records = Records(
        "episodes", "topic", values, np.arange(3), np.zeros(3, int), np.array([1, NOON + 5, -1])
    )
    kept = Operator().feed_records(records).rows["events_episodes"]
    times = [row["time"] and round(row["time"].timestamp() * 1000) for row in kept]
    assert times == [NOON, NOON + 5, None]
    assert [row["dated_by_kafka"] for row in kept] == [False, True, False]


def test_keeping_can_be_turned_off():
    operator = Operator(rules_from({"events": {"keep": False}})).feed("episodes", [episode()])
    assert list(operator.rows) == ["belief_updates"]
