"""Quix Streams: RocksDB state behind an exactly-once changelog, and a batching Parquet sink."""

import sys
import uuid
from pathlib import Path
from typing import Any

from quixstreams import Application, State
from quixstreams.sinks import BatchingSink, SinkBatch

from benchmarks.peers import job


class ParquetSink(BatchingSink):  # type: ignore[misc]
    """The bundled file sink would write a file per key at each checkpoint."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def write(self, batch: SinkBatch) -> None:
        job.write_rows([item.value for item in batch], self.folder)


def apply(episode: dict[str, Any], state: State) -> job.Row:
    place = episode["location_id"]
    belief = job.update(state.get(place, job.NO_BELIEF), episode)
    state.set(place, belief)
    return job.row(episode, belief)


def main(address: str, topic: str, count: str, rows: str, state: str) -> None:
    app = Application(
        address,
        consumer_group=f"scratch-{uuid.uuid4().hex}",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=job.CHECKPOINT_SECONDS,
        consumer_extra_config=job.CONSUMER_SETTINGS,
        state_dir=state,
    )
    app.dataframe(app.topic(topic)).apply(apply, stateful=True).sink(ParquetSink(Path(rows)))
    job.calm_the_collector()
    app.run(count=int(count), collect=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
