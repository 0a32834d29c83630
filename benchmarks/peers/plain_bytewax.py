"""Bytewax as its guides teach it: KafkaSource, orjson and stateful_map, with recovery on."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import bytewax.operators as op
import orjson
from bytewax.connectors.kafka import KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.run import cli_main

from benchmarks.peers import job

ROWS_PER_FILE = 100_000


class Files(StatelessSinkPartition[tuple[str, job.Row]]):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows: list[job.Row] = []

    def write_batch(self, items: list[tuple[str, job.Row]]) -> None:
        self.rows += [row for _, row in items]
        if len(self.rows) >= ROWS_PER_FILE:
            self.close()

    def close(self) -> None:
        job.write_rows(self.rows, self.folder)
        self.rows = []


class ParquetSink(DynamicSink[tuple[str, job.Row]]):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def build(self, step_id: str, worker_index: int, worker_count: int) -> Files:
        return Files(self.folder)


def decode(messages: list[Any]) -> list[tuple[str, dict[str, Any]]]:
    return [(message.key.decode(), orjson.loads(message.value)) for message in messages]


def apply(
    beliefs: dict[str, job.Belief] | None, episode: dict[str, Any]
) -> tuple[dict[str, job.Belief], job.Row]:
    """State is per agent: Bytewax pays for each key at every snapshot."""
    beliefs = beliefs or {}
    place = episode["location_id"]
    belief = beliefs[place] = job.update(beliefs.get(place, job.NO_BELIEF), episode)
    return beliefs, job.row(episode, belief)


def main(address: str, topic: str, _count: str, rows: str, state: str) -> None:
    flow = Dataflow("beliefs")
    source = KafkaSource([address], [topic], tail=False, add_config=job.CONSUMER_SETTINGS)
    episodes = op.flat_map_batch("decode", op.input("kafka", flow, source), decode)
    op.output("parquet", op.stateful_map("apply", episodes, apply), ParquetSink(Path(rows)))
    init_db_dir(Path(state), 1)
    job.calm_the_collector()
    cli_main(
        flow,
        epoch_interval=timedelta(seconds=job.CHECKPOINT_SECONDS),
        recovery_config=RecoveryConfig(Path(state)),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
