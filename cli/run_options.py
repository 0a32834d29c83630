"""The options of a flow, which `run` and `serve` share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_type_hints

import typer

from beliefwax.cli.options import (
    DEFAULT_STORE,
    BackslashQuotesOption,
    CreateTopicsOption,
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
from beliefwax.cli.periods import period
from beliefwax.connectors.partitions import WRITERS

if TYPE_CHECKING:
    from beliefwax.connectors.kafka.positions import Subscription
    from beliefwax.connectors.mapping.spec import Map
    from beliefwax.flows.settings import RunSettings

Options = TypeVar("Options")

CheckpointEveryOption = Annotated[
    float,
    setting("--checkpoint-every", "How soon rows become visible.", "SECONDS", min=0.01, max=3600),
]


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def _cluster(flag: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    return setting(flag, help, metavar, rich_help_panel="Clusters and operations", **more)


@dataclass
class FlowOptions:
    files: Annotated[
        list[str] | None,
        typer.Argument(
            help="Files or folders, each as PATH or STREAM=PATH; - is standard input.",
            metavar="FILE",
        ),
    ] = None
    store: StoreOption = DEFAULT_STORE
    rules: RulesOption = None
    map_file: MapOption = None
    backslash_quotes: BackslashQuotesOption = False
    fresh: Annotated[
        bool,
        typer.Option(
            "--fresh", help="Start over. A store that cannot be made again is moved aside."
        ),
    ] = False
    follow: Annotated[bool, setting("--follow", "Keep reading files as they grow.")] = False
    export_to: Annotated[
        str | None, setting("--export-to", "Keep Delta tables in this folder, or on S3.", "URL")
    ] = None
    checkpoint_every: CheckpointEveryOption = 5.0
    keep: Annotated[
        float | None,
        setting("--keep", "Delete older history, as in 30d or 12h.", "PERIOD", parser=period),
    ] = None
    kafka: KafkaOption = None
    until_caught_up: Annotated[
        bool, kafka_setting("--until-caught-up", "Stop at the end offsets seen at start.")
    ] = False
    streams: Annotated[str | None, kafka_setting("--streams", "Read just these.", "A,B")] = None
    topic_prefix: TopicPrefixOption = ""
    group: Annotated[str, kafka_setting("--group", "The group that shows the lag.")] = "beliefwax"
    kafka_config: KafkaConfigOption = None
    skip_expired: Annotated[
        bool, kafka_setting("--skip-expired", "Go on past records that retention has removed.")
    ] = False
    publish: Annotated[
        bool, kafka_setting("--publish", "Send changed beliefs and alerts to topics.")
    ] = False
    create_topics: CreateTopicsOption = False
    schema_registry: Annotated[
        str | None, kafka_setting("--schema-registry", "For values in Avro.", "URL")
    ] = None
    processes: Annotated[
        int, _cluster("--processes", "Local worker processes.", "N", min=1, max=WRITERS)
    ] = 1
    addresses: Annotated[
        str | None, _cluster("--addresses", "Every host of a cluster, in order.", "HOST:PORT,...")
    ] = None
    process_id: Annotated[
        int | None,
        _cluster("--process-id", "This host's place in --addresses, from 0.", "N", min=0),
    ] = None
    state_dir: Annotated[
        Path | None, _cluster("--state-dir", "Recovery state, if not in the store.", "DIR")
    ] = None
    peer_timeout: Annotated[
        float, _cluster("--peer-timeout", "How long to wait for other processes.", "SECONDS", min=1)
    ] = 30.0
    metrics_address: Annotated[
        str | None, _cluster("--metrics-address", "Serve /metrics, /healthz, /readyz.", "HOST:PORT")
    ] = None
    log_format: Annotated[LogFormat, _cluster("--log-format", "Plain lines or JSON.")] = (
        LogFormat.TEXT
    )

    def settings(self) -> "RunSettings":
        if self.streams and not self.kafka:
            raise typer.BadParameter("--streams picks topics; for a file, write STREAM=PATH")
        if self.publish and not self.kafka:
            raise typer.BadParameter("--publish needs --kafka HOST:PORT")
        if self.follow and not self.files:
            raise typer.BadParameter("--follow is for files; topics are followed by default")
        hosts = _hosts(self.addresses, self.process_id, self.processes)
        metrics = self.metrics_address and _host_and_port(self.metrics_address, "--metrics-address")

        from beliefwax.connectors.mapping.spec import load_map
        from beliefwax.connectors.store.folder import StoreFolder
        from beliefwax.flows.settings import RunSettings

        maps = load_map(self.map_file)
        return RunSettings(
            subscription=self._subscription(self.kafka, maps) if self.kafka else None,
            folder=StoreFolder(self.store),
            files=tuple(self.files or ()),
            follow=self.follow,
            map=maps,
            backslash_quotes=self.backslash_quotes,
            publish=self.publish,
            export_to=self.export_to and _lake_url(self.export_to),
            create_topics=self.create_topics,
            rules_file=self.rules,
            fresh=self.fresh,
            checkpoint_every=self.checkpoint_every,
            keep=self.keep,
            state_dir=self.state_dir,
            processes=self.processes,
            addresses=hosts,
            process_id=self.process_id or 0,
            peer_timeout=self.peer_timeout,
            metrics_address=metrics or None,
        )

    def _subscription(self, brokers: str, maps: "Map") -> "Subscription":
        from beliefwax.connectors.kafka.positions import Subscription
        from beliefwax.connectors.kafka.registry_client import registry_settings

        cluster = kafka_settings(brokers, self.topic_prefix, self.kafka_config)
        url = self.schema_registry
        registry = registry_settings(cluster, url) if url else None
        topics = {stream: mapped.topic or cluster.topic(stream) for stream, mapped in maps.items()}
        streams, until = _streams(self.streams), self.until_caught_up
        return Subscription(
            cluster, streams, self.group, until, self.skip_expired, registry, topics
        )


def spread(command: Callable[[Options], None]) -> Callable[..., None]:
    """For a command whose one parameter is a dataclass: Typer sees each field as a parameter."""
    kind = get_type_hints(command)["options"]

    def call(**values: Any) -> None:
        command(kind(**values))

    call.__name__, call.__doc__ = command.__name__, command.__doc__
    call.__dict__["__signature__"] = inspect.signature(kind)
    call.__annotations__ = get_type_hints(kind, include_extras=True)
    return call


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
