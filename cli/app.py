"""The list of commands. Each imports its library when called, so that --help is quick."""

from typing import Annotated

import typer

from beliefwax.cli import (
    demo,
    diff,
    explain,
    export,
    forget,
    import_logs,
    lake,
    prune,
    query,
    report,
    rules,
    run,
    scenarios,
    schema,
    send,
    simulate,
    upkeep,
)

app = typer.Typer(
    help="What your agents have come to believe, and why. Start with `beliefwax demo`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"beliefwax {version('beliefwax')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


for command in (
    simulate.simulate,
    scenarios.scenarios,
    demo.demo,
    send.send,
    run.run,
    query.query,
    explain.explain,
    diff.diff,
    report.report,
    query.sql,
    query.analyze,
    query.status,
    export.export_dead_letters,
    upkeep.replay,
    forget.forget,
    prune.prune,
    upkeep.backup,
    upkeep.verify,
    lake.export,
    rules.rules,
    schema.schema,
):
    app.command()(command)
app.command("import")(import_logs.import_logs)
