"""The `demo` command."""

import json
import logging
import shlex
import shutil
import sysconfig
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

import typer

from beliefwax.cli.options import DEFAULT_STORE, StoreOption
from beliefwax.schemas.errors import BeliefwaxError

if TYPE_CHECKING:
    from beliefwax.analytics.report import Survey

log = logging.getLogger(__name__)

_EVENTS, _AGENTS = 30_000, 50
_EVENTS_FOLDER = "demo-events"
_SPARE_STORE = Path("demo")


def demo(
    store: StoreOption = DEFAULT_STORE,
    seed: Annotated[int, typer.Option(metavar="N", help="Each tells another story.")] = 1,
) -> None:
    """Simulate a population, run the flow with no broker, and print what it finds.

    Example: beliefwax demo
    """
    from beliefwax.analytics import Store
    from beliefwax.analytics.report import Survey, write_page
    from beliefwax.analytics.store import open_ledgers
    from beliefwax.cli.running import run_and_summarise
    from beliefwax.connectors.store.folder import StoreFolder
    from beliefwax.flows.settings import RunSettings
    from beliefwax.producer.simulator import queue_front, simulate

    if store == DEFAULT_STORE and not _is_disposable(store):
        log.info("%s holds your own data, so the demo uses the store %s.", store, _SPARE_STORE)
        store = _SPARE_STORE
    if not _is_disposable(store):
        raise BeliefwaxError(
            f"{store}: this store holds data that is not the demo's, so nothing was changed; "
            "give the demo a new folder with --store"
        )
    events, rules = store / _EVENTS_FOLDER, store / _EVENTS_FOLDER / "rules.toml"
    log.info("Simulating four weeks of %d agents and a team of engineers into %s", _AGENTS, events)
    story = simulate(events, events=_EVENTS, agents=_AGENTS, seed=seed)
    depots = sorted((story.fair_depot, story.unfair_depot))
    groups = "".join(f"{depot} = {json.dumps([depot, queue_front(depot)])}\n" for depot in depots)
    rules.write_text(f"# A depot and its queue are ranked as one place.\n[query.groups]\n{groups}")
    run_and_summarise(
        RunSettings(
            StoreFolder(store), (str(events),), rules_file=rules, fresh=True, is_disposable=True
        )
    )

    with open_ledgers(Store(store)) as ledgers:
        survey = Survey(ledgers)
        write_page(survey, store / "report.html")
        _tell(survey)


def _is_disposable(store: Path) -> bool:
    """No store is there, or the demo made it and it has read nothing else since."""
    from beliefwax.analytics import Store

    if not (store / "store.json").exists():
        return True
    if not (store / _EVENTS_FOLDER).is_dir():
        return False
    sources = Store(store).ledger("progress")["source"].drop_nulls().unique()
    return all(Path(source).parent.name == _EVENTS_FOLDER for source in sources)


def _tell(survey: "Survey") -> None:
    from beliefwax.analytics.report import findings

    width = min(100, shutil.get_terminal_size().columns)
    for finding in findings(survey):
        typer.secho(f"\n{finding.headline}.", bold=True)
        typer.echo(fill(finding.detail, width, initial_indent="  ", subsequent_indent="  "))
    worst = survey.keenest_critic(survey.result("ranking")["place"][-1])
    steps = {
        survey.command("explain", *worst): "why one agent believes what it does",
        survey.command("query", "ranking"): "every place, the best first",
        survey.command("query", "yield", "--by", "engineer"): "whose answers change plans",
        survey.command("query"): "all that can be asked",
    }
    typer.secho(f"\nThe report, with charts: {survey.path / 'report.html'}", bold=True)
    typer.secho("\nTry next", bold=True)
    if shutil.which("beliefwax") is None:  # as after `make demo`
        typer.echo(f"  export PATH={shlex.quote(sysconfig.get_path('scripts'))}:$PATH")
    for command, purpose in steps.items():
        typer.echo(f"  {command:{max(map(len, steps))}}  # {purpose}")
    typer.echo("\nFor your own events, use a new store: beliefwax run FOLDER --store mine")
