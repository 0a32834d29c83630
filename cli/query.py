"""The commands that read a store."""

import logging
from pathlib import Path
from textwrap import fill
from typing import Annotated, Any

import typer

from beliefwax.cli.options import (
    DEFAULT_STORE,
    Format,
    FormatOption,
    OutputOption,
    RulesOption,
    StoreOption,
)
from beliefwax.schemas.wording import counted

log = logging.getLogger(__name__)


def _option(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Grouping and time")


AsOf = Annotated[str | None, _option("As it stood at this time, or this day's end.", "TIME")]
AsOfTick = Annotated[int | None, _option("As it stood after this tick.", "N")]
Filter = Annotated[list[str] | None, typer.Option(metavar="NAME", rich_help_panel="Filters")]


def query(
    name: Annotated[
        str | None, typer.Argument(help="beliefs, ranking, yield, ... With none, lists them all.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    format: FormatOption = Format.TABLE,
    output: OutputOption = None,
    rules: RulesOption = None,
    by: Annotated[list[str] | None, _option("Group by these, such as day,engineer.", "A,B")] = None,
    every: Annotated[int | None, _option("With --by tick: ticks between rows.", "N")] = None,
    since: Annotated[str | None, _option("From this time or day on.", "TIME")] = None,
    until: Annotated[str | None, _option("Before this time, or through this day.", "TIME")] = None,
    as_of: AsOf = None,
    as_of_tick: AsOfTick = None,
    alpha: Annotated[float | None, typer.Option(help="The cost of a rubber stamp.")] = None,
    beta: Annotated[float | None, typer.Option(help="The cost of a miss.")] = None,
    chain: Annotated[
        str | None, typer.Option(help="Where A thinks that B thinks it is.", metavar="A,B")
    ] = None,
    why: Annotated[bool | None, typer.Option("--why", help="Name the event behind it.")] = None,
    text: Annotated[str | None, typer.Option(help="What the memories should bear on.")] = None,
    budget: Annotated[
        int | None, typer.Option(help="As prompt text within so many characters.", metavar="N")
    ] = None,
    agent: Filter = None,
    place: Filter = None,
    dimension: Filter = None,
    engineer: Filter = None,
    repo: Filter = None,
    kind: Filter = None,
    node: Filter = None,
    session: Filter = None,
    tool: Filter = None,
    command: Filter = None,
    file: Filter = None,
    verdict: Filter = None,
    room: Filter = None,
    container: Filter = None,
    viewer: Filter = None,
    subject: Filter = None,
    entity: Filter = None,
    item: Filter = None,
    capability: Filter = None,
    module: Filter = None,
    domain: Filter = None,
    stream: Filter = None,
) -> None:
    """Print a named result.

    Example: beliefwax query yield --by engineer --since 2026-03-01
    """
    options = dict(locals())
    for own in ("name", "store", "format", "output", "rules"):
        del options[own]

    from beliefwax.analytics import Store
    from beliefwax.analytics.catalog import RESULTS, json_columns
    from beliefwax.cli.output import say, write

    if name is None:
        for result in RESULTS.values():
            label = f"{result.name:18}"
            say(fill(result.description, 100, initial_indent=label, subsequent_indent=" " * 18))
        return
    frame = Store(store, rules=rules).query(name, **options)
    if budget is not None and format is Format.TABLE:  # a table would cut the block short
        say("".join(frame["text"]), output, end="")
    else:
        write(frame, format, output, json_columns(name.lower(), frame.columns))
    if frame.height <= 1:  # the team's yield is one row, even of nothing
        hint_if_empty(store, no_rows=frame.is_empty() and not any(options.values()))
    if "merge_unknown" in frame.columns and (unknown := frame["merge_unknown"].sum()):
        log.warning(
            "%s could not be judged: nothing says whether the work had merged. "
            "Send `merges`, or set `merged` on each veto.",
            counted(int(unknown), "veto", "vetoes"),
        )


def hint_if_empty(store: Path, *, no_rows: bool = False) -> None:
    from beliefwax.analytics import Store

    read = Store(store).status()
    streams = read["stream"].filter(read["read"] > 0)
    if streams.is_empty():
        log.info("The store is empty so far; `beliefwax run FILE` or `run --kafka` fills it.")
    elif no_rows:
        log.info(
            "No rows. The store has read %s; `beliefwax status` says more.", ", ".join(streams)
        )


def sql(
    statement: Annotated[str, typer.Argument(help="Each ledger and result is a table.")],
    store: StoreOption = DEFAULT_STORE,
    format: FormatOption = Format.TABLE,
    output: OutputOption = None,
    rules: RulesOption = None,
) -> None:
    """Run Polars SQL over every ledger and result.

    Example: beliefwax sql "SELECT place, avg(safety) FROM beliefs GROUP BY place"
    """
    from beliefwax.analytics import Store
    from beliefwax.cli.output import write

    write(Store(store, rules=rules).sql(statement), format, output)


def analyze(store: StoreOption = DEFAULT_STORE, rules: RulesOption = None) -> None:
    """Write every result to results/NAME.parquet in the store.

    Example: beliefwax analyze --store out
    """
    from beliefwax.analytics import Store
    from beliefwax.cli.output import say

    say("\n".join(map(str, Store(store, rules=rules).analyze())))


def status(store: StoreOption = DEFAULT_STORE, format: FormatOption = Format.TABLE) -> None:
    """Show what each stream has read, how those records ended, and the lag.

    Example: beliefwax status --format jsonl
    """
    from beliefwax.analytics import Store
    from beliefwax.cli.output import write

    frame = Store(store).status()
    write(frame, format)
    if frame.is_empty():
        hint_if_empty(store)
