"""The `run` command."""

from dataclasses import dataclass

import typer

from beliefwax.cli import logs
from beliefwax.cli.options import DryRunOption
from beliefwax.cli.run_options import FlowOptions, LogFormat, spread


@dataclass
class _Options(FlowOptions):
    dry_run: DryRunOption = False


@spread
def run(options: _Options) -> None:
    """Run the flow over files or Kafka topics. Running again on a store continues it.

    Example: beliefwax run events/ --store out

    Example: beliefwax run --kafka localhost:9092 --until-caught-up
    """
    logs.configure(as_json=options.log_format is LogFormat.JSON)
    if not options.files and not options.kafka:
        raise typer.BadParameter("give files to read, or --kafka HOST:PORT")
    settings = options.settings()
    if options.dry_run:
        from beliefwax.cli.dry_run import show_dry_run

        folder = None if settings.fresh else settings.folder
        show_dry_run(settings.inputs, settings.subscription, options.rules, folder)
    else:
        from beliefwax.cli.running import run_and_summarise

        run_and_summarise(settings, live=options.log_format is LogFormat.TEXT)
