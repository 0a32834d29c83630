"""The `simulate` command."""

import logging
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from beliefwax.cli.options import (
    DEFAULT_STORE,
    CreateTopicsOption,
    KafkaConfigOption,
    KafkaOption,
    PartitionsOption,
    StoreOption,
    TopicPrefixOption,
    kafka_setting,
    kafka_settings,
)
from beliefwax.connectors.partitions import PARTITIONS
from beliefwax.flows.process import stopping

if TYPE_CHECKING:
    from beliefwax.producer.delivery import Delivery

log = logging.getLogger(__name__)

_EVENTS_IN_FILES = 20_000


def simulate(
    folder: Annotated[
        Path | None,
        typer.Argument(help="Where the files go.", metavar="DIR", file_okay=False),
    ] = None,
    events: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help=f"Over all streams. By default {_EVENTS_IN_FILES:,} in files, endless in Kafka.",
        ),
    ] = None,
    agents: Annotated[
        int, typer.Option(min=1, max=10**9, metavar="N", help="The population.")
    ] = 50,
    seed: Annotated[int, typer.Option(metavar="N", help="Each tells another story.")] = 1,
    kafka: KafkaOption = None,
    rate: Annotated[int, kafka_setting("--rate", "Events a second.", "N", min=1, max=50_000)] = 100,
    create_topics: CreateTopicsOption = False,
    partitions: PartitionsOption = PARTITIONS,
    topic_prefix: TopicPrefixOption = "",
    kafka_config: KafkaConfigOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write seeded, lifelike event files for every stream. Without DIR, feed Kafka until stopped.

    Example: beliefwax simulate events --events 100000

    Example: beliefwax simulate --kafka localhost:9092 --create-topics --rate 200
    """
    if folder is not None:
        if kafka:
            log.warning("DIR is given, so nothing goes to Kafka; `beliefwax send` sends files")
        _into_files(folder, events or _EVENTS_IN_FILES, agents, seed)
    elif kafka:
        from beliefwax.producer.delivery import Delivery

        settings = kafka_settings(kafka, topic_prefix, kafka_config)
        delivery = Delivery(settings, partitions if create_topics else None)
        _into_kafka(delivery, rate, events, agents, seed)
    else:
        raise typer.BadParameter("give a folder to write to, or --kafka HOST:PORT")


def _into_files(folder: Path, events: int, agents: int, seed: int) -> None:
    from beliefwax.cli.progress import Progress
    from beliefwax.producer import simulator

    with Progress("Wrote") as progress:
        simulator.simulate(
            folder,
            events=events,
            agents=agents,
            seed=seed,
            on_progress=lambda written: progress.show(written, written / events),
        )
    log.info("Wrote %s events. Next: beliefwax run %s", f"{events:,}", shlex.quote(str(folder)))


def _into_kafka(
    delivery: "Delivery", rate: int, events: int | None, agents: int, seed: int
) -> None:
    from beliefwax.cli.progress import Progress
    from beliefwax.producer.simulator.feed import feed

    stopping.listen()
    log.info("Sending %s events a second; Ctrl-C stops.", f"{rate:,}")
    sent = 0
    with delivery, Progress("Sent") as progress:
        for sent in feed(delivery, rate=rate, events=events, agents=agents, seed=seed):
            progress.show(sent, events and sent / events)
            if stopping.requested():
                break
    log.info("Sent %s events.", f"{sent:,}")
