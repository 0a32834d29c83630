"""The `scenarios` command."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Any

import typer

from beliefwax.cli.options import DEFAULT_STORE, OutputOption, StoreOption

_OTHERS = "KNOWS_TRUTH, BELIEVES_TRUTH, BELIEVES_FALSE or UNKNOWN."


class Line(StrEnum):
    SCENARIOS = "scenarios"
    QUESTIONS = "questions"
    EVENTS = "events"


def _label(help: str) -> Any:
    return typer.Option(help=help, metavar="LABEL", rich_help_panel="Labels (all, if not given)")


def scenarios(
    self: Annotated[str | None, _label("KNOWS_X or BELIEVES_X.")] = None,
    teammate: Annotated[str | None, _label(_OTHERS)] = None,
    opponent: Annotated[str | None, _label(_OTHERS)] = None,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="How many scenarios.")] = 20,
    seed: Annotated[int, typer.Option(metavar="N", help="Each gives other scenarios.")] = 1,
    reentry: Annotated[
        bool, typer.Option("--reentry", help="The teammate looks in again after self has left.")
    ] = False,
    emit: Annotated[Line, typer.Option(help="What each line holds.")] = Line.SCENARIOS,
    output: OutputOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write seeded false-belief scenarios that end with the given labels, as JSON Lines.

    Example: beliefwax scenarios --self BELIEVES_X --teammate UNKNOWN --emit questions
    """
    import msgspec

    from beliefwax.cli.output import opened
    from beliefwax.producer import scenarios as generator

    wanted = generator.possible_labels(self, teammate, opponent, reentry=reentry)
    encode = msgspec.json.Encoder().encode_lines
    with opened(output) as file:
        for scenario in generator.scenarios(wanted, count, seed=seed, reentry=reentry):
            lines: Iterable[object] = [scenario]
            if emit is not Line.SCENARIOS:
                lines = scenario.events if emit is Line.EVENTS else generator.samples(scenario)
            file.write(encode(lines))
