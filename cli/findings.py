"""A team's findings in the terminal."""

import shutil
from pathlib import Path
from textwrap import fill

import typer

from beliefwax.schemas.wording import printable


def print_findings(store: Path) -> None:
    """What the report leads with. Nothing, if the store holds nothing from coding agents."""
    from beliefwax.analytics.report import Survey, team
    from beliefwax.analytics.store import Store, open_ledgers

    with open_ledgers(Store(store)) as ledgers:
        findings = list(team.findings(Survey(ledgers)))
    width = min(100, shutil.get_terminal_size().columns)
    for finding in findings:
        typer.secho(f"\n{printable(finding.headline)}", bold=True)
        detail = printable(finding.detail)
        typer.echo(
            fill(detail, width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
        )
        # Neither wrapped nor indented, so that it can be pasted as it is.
        for line in finding.snippet.splitlines():
            typer.secho(printable(line), fg="cyan")
        typer.secho(f"  {printable(finding.command)}", dim=True)
