"""The `prune` command, and the periods that it shares with `run --keep`."""

import logging
import re
from datetime import UTC, datetime, time, timedelta
from typing import Annotated

import typer

from beliefwax.cli.options import DEFAULT_STORE, StateDirOption, StoreOption
from beliefwax.schemas.wording import counted, iso_time

log = logging.getLogger(__name__)

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_PERIOD = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])")
_LONGEST = 50 * 365 * _SECONDS["d"]


def period(text: str) -> float:
    """In seconds."""
    if not (found := _PERIOD.fullmatch(text.strip())):
        raise typer.BadParameter(
            f"`{text}` is not a period; write a number and s, m (minutes), h, d or w, as in 30d"
        )
    if not 1 <= (seconds := float(found[1]) * _SECONDS[found[2]]) <= _LONGEST:
        raise typer.BadParameter(f"`{text}` is not between a second and 50 years")
    return seconds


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

    if _PERIOD.fullmatch(before.strip()):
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
