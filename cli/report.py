"""The `report` command."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from beliefwax.cli.options import DEFAULT_STORE, RulesOption, StoreOption

log = logging.getLogger(__name__)


def report(
    store: StoreOption = DEFAULT_STORE,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="By default, report.html in the store."
        ),
    ] = None,
    rules: RulesOption = None,
    findings: Annotated[
        bool, typer.Option("--findings", help="First print the findings on coding agents' logs.")
    ] = False,
) -> None:
    """Write one HTML page of findings and charts. It opens offline.

    Example: beliefwax report --output report.html
    """
    from beliefwax.analytics import Store
    from beliefwax.cli.findings import print_findings

    if findings:
        print_findings(store)
    log.info("Wrote %s", Store(store, rules=rules).report(output))
