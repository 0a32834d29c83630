"""The commands that copy and check a store: `replay`, `backup` and `verify`."""

import logging
import time
from pathlib import Path
from typing import Annotated

import typer

from beliefwax.cli.options import DEFAULT_STORE, StateDirOption, StoreOption, setting
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.wording import counted

log = logging.getLogger(__name__)


def replay(
    to: Annotated[Path, typer.Option("--to", metavar="DIR", help="The new store.")],
    store: StoreOption = DEFAULT_STORE,
    rules: Annotated[
        Path | None, setting("--rules", "The new store's rules; by default, the old one's.", "FILE")
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Go ahead though the store lacks some events.")
    ] = False,
    state_dir: StateDirOption = None,
) -> None:
    """Run a store's kept events again into a new store, which goes on where the old one stopped.

    Example: beliefwax replay --store out --to faster --rules faster.toml
    """
    from beliefwax.cli.progress import Progress
    from beliefwax.cli.running import summarise
    from beliefwax.connectors.store.folder import StoreFolder
    from beliefwax.flows.process.gauges import Gauges
    from beliefwax.flows.upkeep import replay as replaying
    from beliefwax.schemas.rules import load_rules

    folder, began = StoreFolder(store), time.monotonic()
    chosen = load_rules(rules) if rules else None
    with Progress("Replayed") as progress:

        def show(gauges: Gauges) -> None:
            progress.show(gauges.bytes_read, gauges.bytes_read / max(1, gauges.file_bytes))

        replaying.replay(
            folder, state_dir or folder.state, StoreFolder(to), chosen, show, partial=partial
        )
    summarise(to, 1, time.monotonic() - began)


def backup(
    to: Annotated[
        Path, typer.Option("--to", metavar="DIR", help="A new folder, or the last backup.")
    ],
    store: StoreOption = DEFAULT_STORE,
    state_dir: StateDirOption = None,
) -> None:
    """Copy a store at its last checkpoint, while a run may go on. The copy is a store.

    Example: beliefwax backup --store out --to /backups/out
    """
    from beliefwax.connectors.store.folder import StoreFolder
    from beliefwax.flows.upkeep import backup as copying

    folder = StoreFolder(store)
    copied = copying.backup(folder, state_dir or folder.state, StoreFolder(to))
    log.info(
        "Backed up %s to %s: copied %s (%.1f MB), and left %s as they were.",
        store,
        to,
        counted(copied.files, "file"),
        copied.bytes / 1e6,
        f"{copied.unchanged:,}",
    )


def verify(store: StoreOption = DEFAULT_STORE, state_dir: StateDirOption = None) -> None:
    """Check a store whole: every ledger file, the saved state, and that the two agree.

    Example: beliefwax verify --store /backups/out
    """
    from beliefwax.connectors.store.folder import StoreFolder
    from beliefwax.flows.upkeep import verify as checking

    folder = StoreFolder(store)
    rows, faults = checking.verify(folder, state_dir or folder.state)
    for fault in faults:
        log.error("%s", fault)
    if faults:
        raise BeliefwaxError(f"{store} has {counted(len(faults), 'damaged file')}")
    log.info(
        "%s is sound: %s in %s.", store, counted(rows.total(), "row"), counted(len(+rows), "ledger")
    )
