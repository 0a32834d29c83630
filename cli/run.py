"""The `run` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from beliefwax.cli import logs
from beliefwax.cli.options import (
    DEFAULT_STORE,
    BackslashQuotesOption,
    CreateTopicsOption,
    DryRunOption,
    KafkaConfigOption,
    KafkaOption,
    MapOption,
    RulesOption,
    StoreOption,
    TopicPrefixOption,
    kafka_setting,
    kafka_settings,
    setting,
)
from beliefwax.cli.prune import period
from beliefwax.connectors.partitions import WRITERS


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def _cluster(flag: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    return setting(flag, help, metavar, rich_help_panel="Clusters and operations", **more)


def run(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            help="Files or folders, each as PATH or STREAM=PATH; - is standard input.",
            metavar="[FILE]...",
        ),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    rules: RulesOption = None,
    map_file: MapOption = None,
    dry_run: DryRunOption = False,
    backslash_quotes: BackslashQuotesOption = False,
    fresh: Annotated[
        bool,
        typer.Option(
            "--fresh", help="Start over. A store that cannot be made again is moved aside."
        ),
    ] = False,
    follow: Annotated[bool, setting("--follow", "Keep reading files as they grow.")] = False,
    export_to: Annotated[
        str | None, setting("--export-to", "Keep Delta tables in this folder, or on S3.", "URL")
    ] = None,
    checkpoint_every: Annotated[
        float,
        setting(
            "--checkpoint-every", "How soon rows become visible.", "SECONDS", min=0.01, max=3600
        ),
    ] = 5.0,
    keep: Annotated[
        float | None,
        setting("--keep", "Delete older history, as in 30d or 12h.", "PERIOD", parser=period),
    ] = None,
    kafka: KafkaOption = None,
    until_caught_up: Annotated[
        bool, kafka_setting("--until-caught-up", "Stop at the end offsets seen at start.")
    ] = False,
    streams: Annotated[str | None, kafka_setting("--streams", "Read just these.", "A,B")] = None,
    topic_prefix: TopicPrefixOption = "",
    group: Annotated[str, kafka_setting("--group", "The group that shows the lag.")] = "beliefwax",
    kafka_config: KafkaConfigOption = None,
    skip_expired: Annotated[
        bool, kafka_setting("--skip-expired", "Go on past records that retention has removed.")
    ] = False,
    publish: Annotated[
        bool, kafka_setting("--publish", "Send changed beliefs and alerts to topics.")
    ] = False,
    create_topics: CreateTopicsOption = False,
    schema_registry: Annotated[
        str | None, kafka_setting("--schema-registry", "For values in Avro.", "URL")
    ] = None,
    processes: Annotated[
        int, _cluster("--processes", "Local worker processes.", "N", min=1, max=WRITERS)
    ] = 1,
    addresses: Annotated[
        str | None, _cluster("--addresses", "Every host of a cluster, in order.", "HOST:PORT,...")
    ] = None,
    process_id: Annotated[
        int | None,
        _cluster("--process-id", "This host's place in --addresses, from 0.", "N", min=0),
    ] = None,
    state_dir: Annotated[
        Path | None, _cluster("--state-dir", "Recovery state, if not in the store.", "DIR")
    ] = None,
    peer_timeout: Annotated[
        float, _cluster("--peer-timeout", "How long to wait for other processes.", "SECONDS", min=1)
    ] = 30.0,
    metrics_address: Annotated[
        str | None, _cluster("--metrics-address", "Serve /metrics, /healthz, /readyz.", "HOST:PORT")
    ] = None,
    log_format: Annotated[
        LogFormat, _cluster("--log-format", "Plain lines or JSON.")
    ] = LogFormat.TEXT,
) -> None:
    """Run the flow over files or Kafka topics. Running again on a store continues it.

    Example: beliefwax run events/ --store out

    Example: beliefwax run --kafka localhost:9092 --until-caught-up
    """
    logs.configure(as_json=log_format is LogFormat.JSON)
    if not files and not kafka:
        raise typer.BadParameter("give files to read, or --kafka HOST:PORT")
    if streams and not kafka:
        raise typer.BadParameter("--streams picks topics; for a file, write STREAM=PATH")
    if publish and not kafka:
        raise typer.BadParameter("--publish needs --kafka HOST:PORT")
    if follow and not files:
        raise typer.BadParameter("--follow is for files; topics are followed by default")
    hosts = _hosts(addresses, process_id, processes)
    metrics = _host_and_port(metrics_address, "--metrics-address") if metrics_address else None

    from beliefwax.cli.running import run_and_summarise
    from beliefwax.connectors.kafka.positions import Subscription
    from beliefwax.connectors.kafka.registry_client import registry_settings
    from beliefwax.connectors.mapping.spec import load_map
    from beliefwax.connectors.store.folder import StoreFolder
    from beliefwax.flows.settings import RunSettings

    maps, subscription = load_map(map_file), None
    if kafka:
        cluster = kafka_settings(kafka, topic_prefix, kafka_config)
        registry = registry_settings(cluster, schema_registry) if schema_registry else None
        topics = {stream: mapped.topic or cluster.topic(stream) for stream, mapped in maps.items()}
        subscription = Subscription(
            cluster, _streams(streams), group, until_caught_up, skip_expired, registry, topics
        )
    settings = RunSettings(
        folder=StoreFolder(store),
        files=tuple(files or ()),
        follow=follow,
        map=maps,
        backslash_quotes=backslash_quotes,
        subscription=subscription,
        publish=publish,
        export_to=export_to and _lake_url(export_to),
        create_topics=create_topics,
        rules_file=rules,
        fresh=fresh,
        checkpoint_every=checkpoint_every,
        keep=keep,
        state_dir=state_dir,
        processes=processes,
        addresses=hosts,
        process_id=process_id or 0,
        peer_timeout=peer_timeout,
        metrics_address=metrics,
    )
    if dry_run:
        from beliefwax.cli.dry_run import show_dry_run

        show_dry_run(settings.inputs, subscription, rules, None if fresh else settings.folder)
    else:
        run_and_summarise(settings, live=log_format is LogFormat.TEXT)


def _lake_url(given: str) -> str:
    from beliefwax.connectors.lake import lake_url  # needs its extra

    return lake_url(given)


def _streams(text: str | None) -> tuple[str, ...]:
    from beliefwax.schemas.catalog import STREAMS

    names = tuple(filter(None, (name.strip().lower() for name in (text or "").split(","))))
    for name in set(names) - STREAMS.keys():
        raise typer.BadParameter(
            f"`{name}` is not one of {', '.join(STREAMS)}", param_hint="--streams"
        )
    return names


def _hosts(addresses: str | None, process_id: int | None, processes: int) -> tuple[str, ...]:
    hosts = tuple((addresses or "").replace(";", " ").replace(",", " ").split())
    if bool(hosts) != (process_id is not None):
        raise typer.BadParameter("--addresses and --process-id go together")
    if hosts and processes > 1:
        raise typer.BadParameter("with --addresses, start one command per address, not --processes")
    if len(hosts) > WRITERS or len(set(hosts)) < len(hosts):
        raise typer.BadParameter(f"--addresses takes up to {WRITERS} distinct addresses")
    if process_id is not None and process_id >= len(hosts):
        raise typer.BadParameter(
            f"--process-id must be below {len(hosts)}, the number of addresses"
        )
    return tuple("{}:{}".format(*_host_and_port(host, "--addresses")) for host in hosts)


def _host_and_port(text: str, flag: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise typer.BadParameter(f"`{text}` is not HOST:PORT", param_hint=flag)
    return host or "127.0.0.1", int(port)
