"""The `export` command."""

import logging
from typing import Annotated

import typer

from beliefwax.cli.options import DEFAULT_STORE, StoreOption
from beliefwax.schemas.wording import counted

log = logging.getLogger(__name__)


def export(
    to: Annotated[
        str, typer.Option("--to", metavar="URL", help="A folder, or s3://BUCKET/PREFIX.")
    ],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Add the ledgers' new rows to Delta tables, one for each ledger. A run may go on.

    Example: beliefwax export --store out --to s3://lake/beliefs
    """
    from beliefwax.connectors.lake import lake_url
    from beliefwax.connectors.store import locks
    from beliefwax.connectors.store.folder import StoreFolder
    from beliefwax.flows.upkeep.export import Exporter

    folder, url = StoreFolder(store), lake_url(to)
    exporter = Exporter(folder, url)
    with locks.reading(folder):
        added = +exporter.catch_up()
    log.info("Exported %s to %s", counted(added.total(), "new row"), url)
    for ledger, rows in added.items():
        log.info("  %s: %s", ledger, f"{rows:,}")
