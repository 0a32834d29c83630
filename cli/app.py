"""The list of commands. Each imports its library when called, so that --help is quick."""

from typing import Annotated, Any

import typer

from beliefwax.cli import (
    dead_letters,
    definitions,
    demo,
    diff,
    distill,
    explain,
    export,
    forget,
    import_logs,
    mcp,
    prune,
    query,
    report,
    run,
    scenarios,
    send,
    serve,
    simulate,
    upkeep,
)

GROUPS: dict[str, list[Any]] = {
    "Try it": [demo.demo, simulate.simulate, scenarios.scenarios],
    "Coding agents' logs": [import_logs.import_logs],
    "Your own log": [run.run, definitions.rules, dead_letters.export_dead_letters],
    "A stream from your agents": [
        serve.serve,
        mcp.mcp,
        send.send,
        distill.distill,
        definitions.schema,
    ],
    "Ask a store": [
        report.report,
        query.query,
        explain.explain,
        diff.diff,
        query.sql,
        query.status,
        query.analyze,
    ],
    "Look after a store": [
        upkeep.backup,
        upkeep.verify,
        upkeep.replay,
        prune.prune,
        forget.forget,
        export.export,
    ],
}
_NAMES = {"import_logs": "import"}  # a keyword in Python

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


for group, commands in GROUPS.items():
    for command in commands:
        app.command(_NAMES.get(command.__name__), rich_help_panel=group)(command)
