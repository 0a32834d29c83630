"""The `simulate` command."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from beliefwax.cli.options import DEFAULT_STORE, StoreOption

log = logging.getLogger(__name__)


def simulate(
    folder: Annotated[Path, typer.Argument(help="Where the files go.", metavar="DIR")],
    events: Annotated[int, typer.Option(min=1, metavar="N", help="Over all streams.")] = 20_000,
    agents: Annotated[int, typer.Option(min=1, metavar="N", help="The population.")] = 50,
    seed: Annotated[int, typer.Option(metavar="N", help="Each tells another story.")] = 1,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write seeded, lifelike event files for every stream.

    Example: beliefwax simulate events --events 100000
    """
    from beliefwax.cli.progress import Progress
    from beliefwax.producer import simulator

    with Progress("wrote") as progress:
        simulator.simulate(
            folder,
            events=events,
            agents=agents,
            seed=seed,
            on_progress=lambda written: progress.show(written, written / events),
        )
    log.info("Wrote %s events to %s. Next: beliefwax run %s", f"{events:,}", folder, folder)
