"""The `export-dead-letters` command."""

import logging
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from beliefwax.cli.options import (
    DEFAULT_STORE,
    KafkaConfigOption,
    StoreOption,
    kafka_setting,
    kafka_settings,
)
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent
from beliefwax.schemas.wording import counted

if TYPE_CHECKING:
    from beliefwax.connectors.kafka.registry import Registry

log = logging.getLogger(__name__)

_REGISTRY_TIMEOUT = 15.0


def export_dead_letters(
    folder: Annotated[Path, typer.Argument(help="Gets STREAM.jsonl for each.", metavar="DIR")],
    store: StoreOption = DEFAULT_STORE,
    stream: Annotated[list[str] | None, typer.Option(help="Just this.", metavar="NAME")] = None,
    schema_registry: Annotated[
        str | None, kafka_setting("--schema-registry", "To write Avro records as JSON.", "URL")
    ] = None,
    kafka_config: KafkaConfigOption = None,
) -> None:
    """Write the refused records to files, one per line, to be fixed and run again.

    Example: beliefwax export-dead-letters fix && $EDITOR fix/* && beliefwax run fix
    """
    from beliefwax.analytics import Store
    from beliefwax.connectors.kafka.registry import Registry
    from beliefwax.connectors.kafka.registry_client import registry_settings
    from beliefwax.connectors.store.durable import replacing
    from beliefwax.schemas.decoding.records import OVERSIZED

    kafka = kafka_settings("", "", kafka_config)
    registry = Registry(registry_settings(kafka, schema_registry)) if schema_registry else None
    letters = Store(store).query("dead-letters", stream=stream)
    if letters.is_empty():
        log.info("%s has no dead letters to export.", store)
        return
    if cut := int(letters["reason"].eq(OVERSIZED).sum()):
        log.warning("The store has only the first 64 KiB of %s.", counted(cut, "oversized record"))
    by_file = {
        folder / f"{name}.jsonl": own["record"].to_list()
        for (name,), own in letters.group_by("stream", maintain_order=True)
    }
    if taken := next(filter(Path.exists, by_file), None):
        raise BeliefwaxError(f"{taken} exists, and may hold your fixes; give another folder")
    lines = {path: _lines(records, registry) for path, records in by_file.items()}
    for path, own_lines in lines.items():
        if left_out := len(by_file[path]) - len(own_lines):
            log.warning(
                "%s: left out %s, being empty, a whole Arrow frame or not text; Avro needs "
                "--schema-registry, and `beliefwax query dead-letters` has the bytes",
                path,
                counted(left_out, "record"),
            )
        with replacing(path) as scratch:
            scratch.write_bytes(b"".join(own_lines))
        log.info("Wrote %s to %s", counted(len(own_lines), "record"), path)
    again = shlex.join(("beliefwax", "run", str(folder), "--store", str(store)))
    log.info("After fixing them: %s", again)


def _lines(records: list[bytes], registry: "Registry | None") -> list[bytes]:
    from beliefwax.schemas.decoding.records import unframed
    from beliefwax.schemas.frames import MARKER

    deadline = time.monotonic() + _REGISTRY_TIMEOUT
    while registry and not registry.knows(records):
        if time.monotonic() > deadline:
            raise BeliefwaxError("the schema registry does not answer; check --schema-registry")
        time.sleep(0.1)
    lines = []
    for record in records:
        try:
            text = unframed(registry.as_json(record) if registry else record)
        except InvalidEvent:
            continue
        # In JSON, a line break is only ever white space.
        if text.strip() and not text.startswith(MARKER):
            lines.append(text.replace(b"\r", b" ").replace(b"\n", b" ") + b"\n")
    return lines
