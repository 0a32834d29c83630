"""The `distill` command."""

from dataclasses import dataclass
from typing import Annotated

import typer

from beliefwax.cli.model_options import ModelOptions, model_setting
from beliefwax.cli.options import (
    DEFAULT_STORE,
    CreateTopicsOption,
    KafkaConfigOption,
    KafkaOption,
    StateDirOption,
    StoreOption,
    TopicPrefixOption,
    kafka_setting,
    kafka_settings,
    setting,
)
from beliefwax.cli.run_options import spread


@dataclass
class _Options(ModelOptions):
    files: Annotated[
        list[str] | None,
        typer.Argument(help="Files or folders of exchanges; - is standard input.", metavar="FILE"),
    ] = None
    store: StoreOption = DEFAULT_STORE
    state_dir: StateDirOption = None
    agent: Annotated[
        str | None, typer.Option("--agent", metavar="NAME", help="For exchanges that name none.")
    ] = None
    failures: Annotated[
        bool, typer.Option("--failures", help="Print the exchanges that failed, and ask nothing.")
    ] = False
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Ask again about those that failed.")
    ] = False
    keep_going: Annotated[
        bool, setting("--keep-going", "An exchange that gets no reply fails, and does not wait.")
    ] = False
    concurrency: Annotated[
        int, model_setting("--concurrency", "Agents asked about at once.", "N", min=1, max=64)
    ] = 1
    kafka: KafkaOption = None
    topic: Annotated[
        str | None,
        typer.Option(
            "--topic",
            metavar="NAME",
            help="Read with no FILE. By default, the prefix and `exchanges`.",
            rich_help_panel="Kafka",
        ),
    ] = None
    until_caught_up: Annotated[
        bool, kafka_setting("--until-caught-up", "Stop at the end offsets seen at start.")
    ] = False
    create_topics: CreateTopicsOption = False
    topic_prefix: TopicPrefixOption = ""
    kafka_config: KafkaConfigOption = None


@spread
def distill(options: _Options) -> None:
    """Have a language model turn an agent's exchanges into memory. None is asked about twice.

    The deltas go into the store, or with --kafka to the topic `deltas`.

    Example: beliefwax distill exchanges.jsonl --model small --base-url http://localhost:8080/v1

    Example: beliefwax distill --kafka localhost:9092 --model small
    """
    if not (options.model or options.failures):
        raise typer.BadParameter("give --model NAME, as the endpoint knows it")
    if options.topic and (options.files or not options.kafka):
        raise typer.BadParameter("--topic goes with --kafka, and in place of files")

    from beliefwax.cli.distilling import print_failures, run_distill
    from beliefwax.connectors.store.folder import StoreFolder
    from beliefwax.flows.distilling.job import Request
    from beliefwax.flows.distilling.sources import find_files
    from beliefwax.flows.settings import RunSettings

    settings = RunSettings(StoreFolder(options.store), state_dir=options.state_dir)
    if options.failures or (endpoint := options.endpoint()) is None:
        print_failures(settings.folder)
        return
    kafka, prefix = options.kafka, options.topic_prefix
    request = Request(
        files=find_files(options.files or ()),
        kafka=kafka_settings(kafka, prefix, options.kafka_config) if kafka else None,
        topic=(options.topic or f"{prefix}exchanges") if kafka and not options.files else None,
        until_caught_up=options.until_caught_up,
        create_topics=options.create_topics,
        agent=options.agent,
        retry_failed=options.retry_failed,
        keep_going=options.keep_going,
        concurrency=options.concurrency,
    )
    run_distill(request, settings, endpoint)
