"""What `--dry-run` prints."""

import logging
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from beliefwax.cli.output import say
from beliefwax.connectors.files.inputs import FileInputs
from beliefwax.connectors.kafka.positions import Subscription
from beliefwax.connectors.store.folder import StoreFolder
from beliefwax.flows.dry_run import Trial, dry_run
from beliefwax.flows.pinning import for_store
from beliefwax.schemas.event_fields import DATED_BY_KAFKA, ROW
from beliefwax.schemas.ledgers import POSITION, SEQUENCE
from beliefwax.schemas.rules import load_rules
from beliefwax.schemas.wording import counted, printable, shortened

log = logging.getLogger(__name__)

_VERDICTS = {"dead_letters": "would be a dead letter", "duplicates": "would be a duplicate"}
_BOOKKEEPING = {column.name for column in (*POSITION, ROW, SEQUENCE, DATED_BY_KAFKA)}
_ROWS_SHOWN = 5


def show_dry_run(
    inputs: FileInputs,
    subscription: Subscription | None,
    rules_file: Path | None,
    store: StoreFolder | None = None,
) -> None:
    """Under the rules that a run on the store would have."""
    rules = load_rules(rules_file)
    if manifest := store and store.manifest():
        rules = for_store(rules, manifest) if rules_file else manifest.pinned_rules()
    for stream, trials, looked_at, left_out in dry_run(inputs, subscription, rules):
        say(f"{stream}: the first {counted(len(trials), 'record')}")
        if left_out:
            say(f"The map's `where` leaves out {left_out:,} of the first {looked_at:,} rows.")
        for trial in trials:
            say("\n" + "\n".join(map(printable, _lines(trial))))
        say("")
    log.info("A dry run, as on an empty store: nothing was written or sent.")


def _lines(trial: Trial) -> list[str]:
    place = ":" if trial.partition is None else f"[{trial.partition}]@"
    verdict = _VERDICTS.get(trial.outcome, f"would be {trial.outcome}")
    reason = f": {trial.reason}" if trial.reason else ""
    row = "" if trial.row is None else f"#{trial.row}"
    lines = [f"{trial.source}{place}{trial.offset}{row} {verdict}{reason}"]
    if trial.event is None:
        return [*lines, f"  record: {shortened(trial.original.decode(errors='replace'), 400)}"]
    lines.append(f"  event: {_pairs(trial.event, {})}")
    lines += [f"  {ledger}: {_pairs(row, trial.event)}" for ledger, row in trial.rows[:_ROWS_SHOWN]]
    if len(trial.rows) > _ROWS_SHOWN:
        lines.append(f"  and {counted(len(trial.rows) - _ROWS_SHOWN, 'more row')}")
    return lines


def _pairs(row: Mapping[str, Any], known: Mapping[str, Any]) -> str:
    """Without what is empty or 0, and without what the event has shown already."""
    return "  ".join(
        f"{name}={_text(value)}"
        for name, value in row.items()
        if (value or value is False) and name not in _BOOKKEEPING and known.get(name) != value
    )


def _text(value: Any) -> str:
    match value:
        case datetime():
            return value.isoformat().replace("+00:00", "Z")
        case float():
            return f"{value:.4g}"
        case list():
            value = "|".join(value)
    return shortened(str(value), 200)
