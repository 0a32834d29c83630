"""The `explain` command."""

from typing import Annotated

import typer

from beliefwax.cli.options import (
    DEFAULT_STORE,
    Format,
    FormatOption,
    OutputOption,
    RulesOption,
    StoreOption,
)
from beliefwax.cli.query import AsOf, AsOfTick, hint_if_empty

_EPISODES_SHOWN = 12


def explain(
    agent: Annotated[str, typer.Argument(help="Who holds the belief.")],
    place: Annotated[str, typer.Argument(help="What it is about.")],
    store: StoreOption = DEFAULT_STORE,
    format: FormatOption = Format.TABLE,
    output: OutputOption = None,
    rules: RulesOption = None,
    by: Annotated[
        list[str] | None, typer.Option(help="Only the totals.", metavar="tag|channel")
    ] = None,
    as_of: AsOf = None,
    as_of_tick: AsOfTick = None,
) -> None:
    """Show the episodes behind a belief, with the exact share of each in every score.

    Example: beliefwax explain agent-1 canteen
    """
    import polars as pl

    from beliefwax.analytics import Store
    from beliefwax.analytics.query import brief
    from beliefwax.analytics.results.explain import ABOUT, episode_count, totals
    from beliefwax.cli.output import write, write_sections

    shares = Store(store, rules=rules).explain(
        agent, place, by=by, as_of=as_of, as_of_tick=as_of_tick
    )
    if shares.is_empty():
        hint_if_empty(store)
    if format is not Format.TABLE or by or shares.is_empty():
        write(shares, format, output)
        return
    # What is left of an initial value has no id, tags or channel.
    labelled = pl.nth(0).fill_null("(initial value)")
    episodes = episode_count(shares.lazy())
    clock = "time" if shares["tick"].count() < shares["time"].count() else "tick"
    largest = shares.head(_EPISODES_SHOWN).select(
        labelled, clock, "tags", "channel", pl.exclude(ABOUT)
    )
    if largest["words"].is_null().all():
        largest = largest.drop("words")
    shares = shares.drop("words")
    more = "; --format csv gives all" if shares.height > _EPISODES_SHOWN else ""
    sections = [
        (
            f"What {brief(agent)} believes about {brief(place)}",
            shares.select(pl.exclude(*ABOUT, "episodes").sum(), episodes=episodes),
        ),
        *(
            (
                f"Where that comes from, by {name}",
                totals(shares.lazy(), name).collect().with_columns(labelled),
            )
            for name in ("channel", "tag")
        ),
        (f"The episodes with the largest shares{more}", largest),
    ]
    write_sections(sections, output)
