"""The `forget` command."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beliefwax.cli.options import (
    DEFAULT_STORE,
    KafkaConfigOption,
    KafkaOption,
    StateDirOption,
    StoreOption,
    TopicPrefixOption,
    kafka_settings,
)
from beliefwax.schemas.wording import counted, first_few, printable, shortened

if TYPE_CHECKING:
    from beliefwax.flows.upkeep.forget_rows import Erasure

log = logging.getLogger(__name__)

_NAMES_SHOWN = 10


def _subject(help: str) -> Any:
    return typer.Option(help=help, metavar="NAME", show_default=False)


def forget(
    agent: Annotated[list[str] | None, _subject("Its beliefs, memories and vitals.")] = None,
    engineer: Annotated[list[str] | None, _subject("A person's answers, vetoes and logs.")] = None,
    session: Annotated[list[str] | None, _subject("Its questions, merges and calls.")] = None,
    place: Annotated[list[str] | None, _subject("Every belief about it.")] = None,
    room: Annotated[list[str] | None, _subject("Its scenes.")] = None,
    entity: Annotated[list[str] | None, _subject("Every agent's memory of it.")] = None,
    store: StoreOption = DEFAULT_STORE,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")] = False,
    state_dir: StateDirOption = None,
    kafka: KafkaOption = None,
    topic_prefix: TopicPrefixOption = "",
    kafka_config: KafkaConfigOption = None,
) -> None:
    """Erase a subject from a store for good. With --kafka, from the published topics too.

    Example: beliefwax forget --agent agent-7 --dry-run
    """
    given = {"agent": agent, "engineer": engineer, "session": session, "place": place}
    given |= {"room": room, "entity": entity}
    named: list[Any] = [(kind, name) for kind, names in given.items() for name in names or ()]
    if not named or not all(name.strip() for _, name in named):
        raise typer.BadParameter(f"name a subject, with one of --{', --'.join(given)}")
    if any(name.encode(errors="replace").decode() != name for _, name in named):
        raise typer.BadParameter("a name is not valid UTF-8, so no store has it")

    from beliefwax.connectors.store.exports import read_exports
    from beliefwax.connectors.store.folder import StoreFolder
    from beliefwax.flows.settings import RunSettings
    from beliefwax.flows.upkeep import forget as forgetting
    from beliefwax.flows.upkeep.forget_topics import Tombstones

    settings = RunSettings(StoreFolder(store), state_dir=state_dir)
    if dry_run:
        erasure = forgetting.count(settings.folder, named)
    else:
        outside = [Tombstones(kafka_settings(kafka, topic_prefix, kafka_config))] if kafka else []
        erasure = forgetting.forget(settings, named, outside)
    for url in read_exports(settings.folder):
        log.info("%s the export at %s too.", "Would erase from" if dry_run else "Erased from", url)
    _summarise(erasure, dry_run=dry_run)
    _say_what_stays(erasure, forgetting.foreign_entries(settings.folder), bool(kafka))


def _summarise(erasure: "Erasure", *, dry_run: bool) -> None:
    dropped, changed = erasure.dropped, erasure.changed
    opening = "Would erase %s, and change %s" if dry_run else "Erased %s, and changed %s"
    log.info(opening + " of others.", counted(dropped.total(), "row"), f"{changed.total():,}")
    for ledger in sorted(dropped + changed):
        log.info(f"  {ledger}: {dropped[ledger]:,} erased, {changed[ledger]:,} changed")
    ignored = "would be ignored" if dry_run else "are ignored"
    for kind, name, is_forgotten in erasure.unknown():
        if is_forgotten:
            log.info("The %s %s was forgotten already.", kind, _listed([name]))
        else:
            log.warning(
                "No row belongs to the %s %s; check its spelling. Its events %s from now on.",
                *(kind, _listed([name]), ignored),
            )


def _say_what_stays(erasure: "Erasure", foreign: list[Path], reached_topics: bool) -> None:
    from beliefwax.schemas.forgetting.subjects import can_be_mentioned

    if not all(map(can_be_mentioned, erasure.placeholders)):
        log.warning("A number or a name under 3 letters stays where others' rows have it.")
    if left := erasure.left:
        names = counted(len(left), "other name")
        log.warning(f"The name stays within {names}, of inputs, rules or others: %s", _listed(left))
    if foreign:
        log.warning("Not part of the store, and so not searched: %s", _listed(foreign))
    topics = "" if reached_topics else ", the topics of --publish (give --kafka)"
    log.info(f"Out of reach: input files and topics{topics}, backups, and other copies.")


def _listed(names: Sequence[object]) -> str:
    return first_few([f"`{printable(shortened(str(name), 80))}`" for name in names], _NAMES_SHOWN)
