"""The `send` command."""

import logging
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from beliefwax.cli.options import (
    DEFAULT_STORE,
    BackslashQuotesOption,
    CreateTopicsOption,
    DryRunOption,
    KafkaConfigOption,
    KafkaOption,
    MapOption,
    PartitionsOption,
    RulesOption,
    StoreOption,
    TopicPrefixOption,
    kafka_settings,
)
from beliefwax.connectors.partitions import PARTITIONS
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.wording import counted

if TYPE_CHECKING:
    from beliefwax.producer.files import Step

log = logging.getLogger(__name__)

_BAD_SHOWN = 50


def send(
    files: Annotated[
        list[str],
        typer.Argument(help="Files, folders or -, each as PATH or STREAM=PATH.", metavar="FILE"),
    ],
    kafka: KafkaOption = None,
    create_topics: CreateTopicsOption = False,
    partitions: PartitionsOption = PARTITIONS,
    topic_prefix: TopicPrefixOption = "",
    kafka_config: KafkaConfigOption = None,
    rules: RulesOption = None,
    map_file: MapOption = None,
    arrow: Annotated[
        bool, typer.Option("--arrow", help="Send many events in each message, as Arrow.")
    ] = False,
    dry_run: DryRunOption = False,
    backslash_quotes: BackslashQuotesOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Check event files and send them to Kafka, each record under its key.

    A bad record is reported and still sent, so that the flow keeps it as a dead letter.

    Example: beliefwax send events/ --kafka localhost:9092 --create-topics
    """
    if not kafka and not dry_run:
        raise typer.BadParameter("give --kafka HOST:PORT, the brokers to send to")

    from beliefwax.connectors.files.inputs import FileInputs
    from beliefwax.connectors.files.survey import survey_files
    from beliefwax.connectors.mapping.spec import load_map
    from beliefwax.producer.delivery import Delivery
    from beliefwax.producer.files import send_files
    from beliefwax.schemas.rules import load_rules

    inputs = FileInputs(tuple(files), load_map(map_file), backslash_quotes=backslash_quotes)
    if dry_run or not kafka:
        from beliefwax.cli.dry_run import show_dry_run

        show_dry_run(inputs, None, rules)
        return
    sizes, chosen_rules = survey_files(inputs), load_rules(rules)
    found = {stream: list(paths) for stream, paths in sizes.items()}
    size = sum(sum(paths.values()) for paths in sizes.values())
    settings = kafka_settings(kafka, topic_prefix, kafka_config)
    summary = _Summary()
    with Delivery(settings, partitions if create_topics else None) as delivery:
        summary.follow(send_files(inputs, found, delivery, chosen_rules, as_arrow=arrow), size)
    summary.conclude(kafka, topic_prefix)


class _Summary:
    def __init__(self) -> None:
        self._sent: Counter[str] = Counter()
        self._bad: Counter[str] = Counter()
        self._oversized = self._left_out = 0

    def follow(self, steps: Iterable["Step"], size: int) -> None:
        from beliefwax.cli.progress import Progress

        done = 0
        with Progress("Sent") as progress:
            for step in steps:
                self._add(step)
                done += step.bytes_read
                progress.show(self._sent.total(), min(1, done / size) if size else None)

    def conclude(self, address: str, topic_prefix: str) -> None:
        sent, bad = self._sent.total(), self._bad.total()
        log.info("Sent %s to %s", counted(sent, "record"), address)
        for stream, records in self._sent.items():
            of_them = f", {self._bad[stream]:,} of them bad" if self._bad[stream] else ""
            log.info("  %s%s: %s%s", topic_prefix, stream, f"{records:,}", of_them)
        if self._left_out:
            log.info("The map's `where` left out %s.", counted(self._left_out, "row"))
        if bad:
            log.info("After a run, `beliefwax query dead-letters` shows each bad record.")
        if self._oversized:
            raise BeliefwaxError(
                f"{self._oversized:,} of the records did not go, being over 1 MiB; "
                "shorten those named above, and send them in a file of their own"
            )
        if bad and bad == sent:
            raise BeliefwaxError("every record is bad; check which stream each file holds")

    def _add(self, step: "Step") -> None:
        self._sent[step.stream] += step.records
        self._left_out += step.left_out
        for line, reason, sent in step.bad:
            if not sent:
                self._sent[step.stream] -= 1
                self._oversized += 1
                log.error("%s:%d: not sent: %s", step.source, line, reason)
                continue
            self._bad[step.stream] += 1
            if self._bad[step.stream] <= _BAD_SHOWN:
                log.warning("%s:%d: %s", step.source, line, reason)
            elif self._bad[step.stream] == _BAD_SHOWN + 1:
                log.warning("%s: further bad records are only counted", step.stream)
