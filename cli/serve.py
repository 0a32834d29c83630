"""The `serve` command."""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

import typer

from beliefwax.cli import logs
from beliefwax.cli.model_options import ModelOptions
from beliefwax.cli.options import setting
from beliefwax.cli.run_options import CheckpointEveryOption, FlowOptions, LogFormat, spread
from beliefwax.schemas.errors import needs_extra

DEFAULT_PORT = 8642
CHECKPOINT_EVERY = 0.2

_FOR_READING = ("store", "rules", "log_format", "host", "port", "read_only")


def _serving(flag: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    return setting(flag, help, metavar, rich_help_panel="Serving", **more)


PortOption = Annotated[int, _serving("--port", "0 picks a free one.", "N", min=0, max=65535)]


@dataclass
class _Options(ModelOptions, FlowOptions):
    checkpoint_every: CheckpointEveryOption = CHECKPOINT_EVERY
    port: PortOption = DEFAULT_PORT
    host: Annotated[
        str, _serving("--host", "Any but a loopback address needs BELIEFWAX_TOKEN.", "ADDRESS")
    ] = "127.0.0.1"
    read_only: Annotated[
        bool, _serving("--read-only", "Run no flow: serve a store that another run writes.")
    ] = False
    while_leased: Annotated[bool, typer.Option("--while-leased", hidden=True)] = False
    """For the server that `mcp` starts."""


@spread
def serve(options: _Options) -> None:
    """Run the flow, take events over HTTP, and serve the results, MCP and the explorer.

    Example: beliefwax serve --store out

    Example: beliefwax serve --kafka localhost:9092 --port 8642
    """
    logs.configure(as_json=options.log_format is LogFormat.JSON)
    if options.read_only:
        _refuse_inputs(options)
    if options.process_id:  # every host has the same command, and the first one serves
        from beliefwax.cli.running import run_and_summarise

        run_and_summarise(replace(options.settings(), takes_posts=True), live=False)
        return
    with needs_extra("serve", "`beliefwax serve`"):
        from beliefwax.service import server
        from beliefwax.service.mcp.attachment import stop_when_unleased
    if options.read_only:
        server.serve_read_only(options.store, options.host, options.port, rules=options.rules)
    else:
        settings = options.settings()
        watch = (lambda _: stop_when_unleased(settings.folder)) if options.while_leased else None
        server.serve(settings, options.host, options.port, watch, endpoint=options.endpoint())


def _refuse_inputs(options: _Options) -> None:
    for field in fields(options):
        if field.name not in _FOR_READING and getattr(options, field.name) != field.default:
            names = {"files": "FILE", "map_file": "--map"}
            given = names.get(field.name, f"--{field.name.replace('_', '-')}")
            raise typer.BadParameter(f"--read-only runs no flow, so it takes no {given}")
