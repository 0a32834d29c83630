"""The `demo` command."""

import json
import logging
import shlex
import shutil
import sysconfig
from dataclasses import replace
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

import typer

from beliefwax.cli.options import DEFAULT_STORE, StoreOption
from beliefwax.cli.serve import CHECKPOINT_EVERY, DEFAULT_PORT, PortOption
from beliefwax.schemas.errors import BeliefwaxError, needs_extra

if TYPE_CHECKING:
    from beliefwax.analytics.report import Survey
    from beliefwax.flows.settings import RunSettings

log = logging.getLogger(__name__)

_EVENTS, _AGENTS = 30_000, 50
_LIVE_RATE = 100  # events a second
_EVENTS_FOLDER = "demo-events"
_SPARE_STORE = Path("demo")


def demo(
    store: StoreOption = DEFAULT_STORE,
    seed: Annotated[int, typer.Option(metavar="N", help="Each tells another story.")] = 1,
    serve: Annotated[
        bool, typer.Option("--serve", help="Show the store filling in the explorer, until Ctrl-C.")
    ] = False,
    port: PortOption = DEFAULT_PORT,
) -> None:
    """Simulate a population, run the flow with no broker, and print what it finds.

    Example: beliefwax demo

    Example: beliefwax demo --serve
    """
    if store == DEFAULT_STORE and not _is_disposable(store):
        log.info("%s holds your own data, so the demo uses the store %s.", store, _SPARE_STORE)
        store = _SPARE_STORE
    if not _is_disposable(store):
        raise BeliefwaxError(
            f"{store}: this store holds data that is not the demo's, so nothing was changed; "
            "give the demo a new folder with --store"
        )
    if serve:
        _serve(store, seed, port)
    else:
        _run(store, seed)


def _run(store: Path, seed: int) -> None:
    from beliefwax.analytics import Store
    from beliefwax.analytics.report import Survey, write_page
    from beliefwax.analytics.store import open_ledgers
    from beliefwax.cli.running import run_and_summarise

    events = store / _EVENTS_FOLDER
    log.info("Simulating four weeks of %d agents and a team of engineers into %s", _AGENTS, events)
    run_and_summarise(_staged(store, seed, _EVENTS))
    with open_ledgers(Store(store)) as ledgers:
        survey = Survey(ledgers)
        write_page(survey, store / "report.html")
        _tell(survey)


def _serve(store: Path, seed: int, port: int) -> None:
    from beliefwax.producer.simulator.play import append_live

    with needs_extra("serve", "`beliefwax demo --serve`"):
        from beliefwax.service import server

    def play(url: str) -> None:
        log.info("Open %s to watch %d agents. Their story takes two minutes.", url, _AGENTS)
        append_live(store / _EVENTS_FOLDER, rate=_LIVE_RATE, agents=_AGENTS, seed=seed)

    settings = replace(_staged(store, seed, 0), follow=True, checkpoint_every=CHECKPOINT_EVERY)
    server.serve(settings, "127.0.0.1", port, play)


def _staged(store: Path, seed: int, count: int) -> "RunSettings":
    """Writes the rules and so many events, for a run that starts the store afresh."""
    from beliefwax.connectors.store.address import server_url
    from beliefwax.connectors.store.folder import StoreFolder
    from beliefwax.flows.settings import RunSettings
    from beliefwax.producer.simulator import queue_front, simulate

    if url := server_url(folder := StoreFolder(store)):
        raise BeliefwaxError(f"{store}: the server at {url} has this store; use another --store")
    events, rules = store / _EVENTS_FOLDER, store / _EVENTS_FOLDER / "rules.toml"
    story = simulate(events, events=count, agents=_AGENTS, seed=seed)
    depots = sorted((story.fair_depot, story.unfair_depot))
    groups = "".join(f"{depot} = {json.dumps([depot, queue_front(depot)])}\n" for depot in depots)
    rules.write_text(f"# A depot and its queue are ranked as one place.\n[query.groups]\n{groups}")
    return RunSettings(folder, (str(events),), rules_file=rules, fresh=True, is_disposable=True)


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
        survey.command("serve"): "explore it in a browser",
    }
    typer.secho(f"\nThe report, with charts: {survey.path / 'report.html'}", bold=True)
    typer.secho("\nTry next", bold=True)
    if shutil.which("beliefwax") is None:  # as after `make demo`
        typer.echo(f"  export PATH={shlex.quote(sysconfig.get_path('scripts'))}:$PATH")
    for command, purpose in steps.items():
        typer.echo(f"  {command:{max(map(len, steps))}}  # {purpose}")
    typer.echo("\nFor your own events, use a new store: beliefwax run FOLDER --store mine")
