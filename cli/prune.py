"""The `prune` command."""

import logging
from datetime import UTC, datetime, time, timedelta
from typing import Annotated

import typer

from beliefwax.cli.options import DEFAULT_STORE, StateDirOption, StoreOption
from beliefwax.cli.periods import PERIOD, period
from beliefwax.schemas.wording import counted, iso_time

log = logging.getLogger(__name__)


def prune(
    before: Annotated[
        str,
        typer.Option(
            "--before", metavar="TIME", help="As in 2026-03-04, 2026-03-04T12:00Z, or 30d for ago."
        ),
    ],
    store: StoreOption = DEFAULT_STORE,
    state_dir: StateDirOption = None,
) -> None:
    """Delete old history, and merge small files. Beliefs, memories and totals stay.

    Example: beliefwax prune --before 2026-03-01
    """
    from beliefwax.analytics.query import moment
    from beliefwax.connectors.store.folder import StoreFolder
    from beliefwax.flows.process.tuning import tune_process
    from beliefwax.flows.upkeep import prune as pruning

    if PERIOD.fullmatch(before.strip()):
        cut = datetime.now(UTC) - timedelta(seconds=period(before))
    else:
        cut = moment("before", before, time.min)
    tune_process()
    folder = StoreFolder(store)
    done = pruning.prune(folder, state_dir or folder.state, cut)
    log.info(
        "Pruned %s and %s from before %s. %s had %s (%.1f MB), and has %s (%.1f MB).",
        counted(done.rows.total(), "row"),
        counted(done.sessions, "finished session"),
        iso_time(done.before),
        store,
        counted(done.had.files, "file"),
        done.had.bytes / 1e6,
        f"{done.has.files:,}",
        done.has.bytes / 1e6,
    )
    for ledger, rows in (+done.rows).items():
        log.info("  %s: %s", ledger, f"{rows:,}")
    if done.undated:
        log.info(
            "Kept %s with no time, written to the store since then.", counted(done.undated, "row")
        )
