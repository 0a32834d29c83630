"""The `import` command."""

from pathlib import Path
from typing import Annotated

import typer

from beliefwax.cli.options import (
    DEFAULT_STORE,
    CreateTopicsOption,
    KafkaConfigOption,
    KafkaOption,
    PartitionsOption,
    StoreOption,
    TopicPrefixOption,
    kafka_settings,
    setting,
)
from beliefwax.connectors.partitions import PARTITIONS
from beliefwax.flows.process import stopping


def import_logs(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            help="claude-code, codex, otel or git; then files or folders, if not the usual ones.",
            metavar="SOURCE|PATH",
        ),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Write event files here, and no store."),
    ] = None,
    engineer: Annotated[str | None, setting("--engineer", "Whose logs these are.", "NAME")] = None,
    no_text: Annotated[bool, setting("--no-text", "Keep no prompt, question or answer.")] = False,
    follow: Annotated[bool, setting("--follow", "Keep reading logs as they grow.")] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Empty the store or folder, and import everything.")
    ] = False,
    rules: Annotated[
        Path | None, setting("--rules", "Rules laid over the preset, or the store's.", "FILE")
    ] = None,
    kafka: KafkaOption = None,
    create_topics: CreateTopicsOption = False,
    partitions: PartitionsOption = PARTITIONS,
    topic_prefix: TopicPrefixOption = "",
    kafka_config: KafkaConfigOption = None,
) -> None:
    """Import coding agents' logs, without their secrets. Importing again adds only what is new.

    With no source it reads all that it finds, and ends with the findings and the report.

    Example: beliefwax import

    Example: beliefwax import codex --kafka localhost:9092 --engineer "$USER" --follow
    """
    if kafka and output:
        raise typer.BadParameter("give --kafka or --output, not both")
    if follow:
        stopping.listen()

    from beliefwax.cli.importing import Request, into_destination, into_store
    from beliefwax.flows.importing.destinations import EventFolder
    from beliefwax.flows.importing.selection import select

    selection = select(arguments or (), follow=follow)
    request = Request(selection, engineer, not no_text, follow, fresh, rules)
    if kafka:
        from beliefwax.flows.importing.topics import Topics

        settings = kafka_settings(kafka, topic_prefix, kafka_config)
        into_destination(request, Topics(settings, partitions if create_topics else None), kafka)
    elif output:
        into_destination(request, EventFolder(output), str(output))
    else:
        into_store(request, store)
