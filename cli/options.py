"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from beliefwax.connectors.kafka.settings import KafkaSettings

DEFAULT_STORE = Path("out")
KAFKA_PANEL = "Kafka"


def setting(flag: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    """An option that may also come from the variable `BELIEFWAX_<FLAG>`."""
    variable = "BELIEFWAX_" + flag.removeprefix("--").replace("-", "_").upper()
    return typer.Option(
        flag, help=help, metavar=metavar, envvar=variable, show_envvar=False, **more
    )


def kafka_setting(flag: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    return setting(flag, help, metavar, rich_help_panel=KAFKA_PANEL, **more)


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"
    PARQUET = "parquet"


StoreOption = Annotated[Path, setting("--store", "The store's folder.", "DIR")]
StateDirOption = Annotated[
    Path | None, setting("--state-dir", "Recovery state, if not in the store.", "DIR")
]
RulesOption = Annotated[
    Path | None, setting("--rules", "Rules laid over the defaults; see `rules`.", "FILE")
]
MapOption = Annotated[
    Path | None, setting("--map", "Makes events of any table's columns, in SQL.", "FILE")
]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Show what the first events would do, and write nothing.")
]
BackslashQuotesOption = Annotated[
    bool, setting("--backslash-quotes", 'In CSV, read \\" as a quote and \\\\ as a backslash.')
]
FormatOption = Annotated[Format, setting("--format", "Only `table` shortens or rounds.")]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")
]
KafkaOption = Annotated[str | None, kafka_setting("--kafka", "The brokers.", "HOST:PORT")]
TopicPrefixOption = Annotated[
    str, kafka_setting("--topic-prefix", "Goes before each topic's name.")
]
KafkaConfigOption = Annotated[
    Path | None, kafka_setting("--kafka-config", "librdkafka properties: SASL, TLS.", "FILE")
]
CreateTopicsOption = Annotated[
    bool, kafka_setting("--create-topics", "Make the topics written to, if they are missing.")
]
PartitionsOption = Annotated[
    int, kafka_setting("--partitions", "Of each topic made.", "N", min=1, max=10_000)
]


def kafka_settings(address: str, topic_prefix: str, config: Path | None) -> "KafkaSettings":
    from beliefwax.connectors.kafka.settings import KafkaSettings, read_properties

    return KafkaSettings(address, topic_prefix, read_properties(config) if config else {})
