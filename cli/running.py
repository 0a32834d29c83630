"""Runs the flow for a command: progress while it lasts, and a summary at the end."""

import logging
import shlex
import time
from pathlib import Path

from beliefwax.cli.progress import Progress
from beliefwax.flows.process.gauges import Gauges
from beliefwax.flows.run import run
from beliefwax.flows.settings import RunSettings
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.wording import counted

log = logging.getLogger(__name__)

_REASONS_SHOWN = 3
_MANY_IGNORED = 0.05


def run_and_summarise(settings: RunSettings, *, live: bool = True) -> None:
    began = time.monotonic()
    with Progress("Read", live=live) as progress:
        first_run = run(settings, lambda gauges: _show(progress, settings, gauges))
    if settings.process_id == 0:
        summarise(settings.folder.path, first_run, time.monotonic() - began)
    else:
        log.info("This process has finished; process 0 gives the summary.")


def _show(progress: Progress, settings: RunSettings, gauges: Gauges) -> None:
    read, fraction, lag = gauges.total("read"), None, None
    if settings.subscription is not None:
        lag = sum(left for origin, left in gauges.lag.items() if origin.partition is not None)
        if settings.subscription.until_caught_up:
            fraction = read / max(1, read + lag)
    elif gauges.file_bytes:
        fraction = min(1.0, gauges.bytes_read / gauges.file_bytes)
    progress.show(read, fraction, lag)


def summarise(store: Path, first_run: int, seconds: float) -> None:
    from beliefwax.analytics.lookalikes import lookalike_ids
    from beliefwax.analytics.results import quality
    from beliefwax.analytics.store import Store, open_ledgers

    with open_ledgers(Store(store)) as ledgers:
        counts = quality.counts(ledgers, first_run).collect()
        reasons = quality.reasons(ledgers, first_run).collect()
        has_new_beliefs = first_run > 1 and counts.filter(stream="episodes")["applied"].sum()
        lookalikes = lookalike_ids(ledgers) if has_new_beliefs else []
    read, refused = int(counts["read"].sum()), counts["dead_letters"].sum()
    log.info("Read %s in %.1f s into %s", counted(read, "new record"), seconds, store)
    for row in counts.iter_rows(named=True):
        if row["read"]:
            log.info(
                "  %s, %s, %s",
                "{stream}: {read:,} read, {applied:,} applied, {ignored:,} ignored".format_map(row),
                counted(row["duplicates"], "duplicate"),
                counted(row["dead_letters"], "dead letter"),
                extra={"fields": row},
            )
        for outcome, label in (("dead_letters", "refused"), ("ignored", "ignored")):
            if outcome == "dead_letters" or row[outcome] > _MANY_IGNORED * row["read"]:
                own = reasons.filter(stream=row["stream"], outcome=outcome).head(_REASONS_SHOWN)
                for reason, records in own.select("reason", "records").iter_rows():
                    log.info("    %s %s: %s", f"{records:,}", label, reason)
    for stream, _, reason, records in reasons.filter(outcome="warning").iter_rows():
        log.warning("%s: %s (seen %s)", stream, reason, counted(records, "time"))
    for warning in lookalikes:
        log.warning("episodes: %s", warning)
    see = f"`beliefwax query dead-letters --store {shlex.quote(str(store))}` shows each"
    if read and refused == read:
        raise BeliefwaxError(f"every record was refused; {see}")
    if refused:
        log.info("%s.", see)
