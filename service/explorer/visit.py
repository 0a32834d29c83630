"""What a view is given, and the parts that it yields."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from beliefwax.analytics.catalog import RESULTS
from beliefwax.analytics.excerpt import About, Excerpt
from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.misspelling import likeliest
from beliefwax.analytics.query import brief, unknown
from beliefwax.analytics.report import Finding, Survey
from beliefwax.analytics.report.parts import Section
from beliefwax.analytics.report.survey import Frames
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.service.errors import Refusal
from beliefwax.service.explorer.moments import Moment, Span, as_it_was

_NEED_THE_MOMENT = ("competence", "health", "freshness", "self")


class Heading(NamedTuple):
    """A later one replaces an earlier, so that a title can show before its facts are known."""

    title: str
    lede: str = ""
    facts: tuple[tuple[str, str], ...] = ()
    """Numbers, each with its noun."""
    see: tuple[tuple[str, str], ...] = ()
    """Links, each a text and an address."""


class Notice(NamedTuple):
    text: str
    status: int = 200
    """With any other, the view could not be shown."""


class Slider(NamedTuple):
    spans: dict[str, Span]


class Scene(NamedTuple):
    """A room at one step."""

    step: int
    steps: int
    story: list[tuple[int, str]]
    """The steps around this one, each with what happened."""
    truth: list[str]
    people: list[tuple[str, bool, list[tuple[str, str]]]]
    """Each name, whether they are inside, and their beliefs, each with its verdict first."""
    note: str


Part = Heading | Notice | Slider | Scene | Finding | Section


class View(NamedTuple):
    parts: Callable[["Visit"], Iterator[Part]]
    """The quick ones first: a reader sees each as soon as it is yielded."""
    ledgers: tuple[str, ...]
    """Those that it reads, which the slider spans."""
    takes: tuple[str, ...] = ()
    empty: str = "There is nothing here yet."


@dataclass(frozen=True)
class Visit:
    """One reading of the store for one address."""

    now: Ledgers
    view: View
    given: Mapping[str, str]
    moment: Moment | None
    rules_file: Path | None
    offers_commands: bool
    of_places: Frames | None
    """What the surveys of other visits found in the same belief updates."""
    narrowed: Ledgers | None = None

    @cached_property
    def ledgers(self) -> Ledgers:
        """At the moment asked for."""
        base = self.narrowed or self.now
        if self.moment is None:
            return base
        return Excerpt(base, as_it_was(self.now, self.moment, self.view.ledgers))

    def about(self, ledger: str, column: str, names: tuple[str, ...]) -> "Visit":
        return replace(self, narrowed=About(self.now, ledger, column, names), of_places=None)

    def survey(self, **filters: str) -> Survey:
        """Each result takes those of the filters that it knows."""
        return _Survey(self, filters)

    def missing(self, column: str, name: str, known: pl.Series) -> BeliefwaxError:
        """For a name that has no rows at this moment. `known` has the present's names."""
        if name in known and self.moment is not None:
            return Refusal(404, f"nothing was known of `{brief(name)}` at {self.moment}")
        return Refusal(404, str(unknown(column, name, likeliest(known, name))))


class _Survey(Survey):
    def __init__(self, visit: Visit, filters: Mapping[str, str]) -> None:
        super().__init__(visit.ledgers, visit.rules_file, visit.of_places)
        self._visit, self._filters = visit, filters
        self._moment = visit.moment.parameter if visit.moment else {}

    def result(self, name: str, **options: Any) -> pl.DataFrame:
        implied = {**self._filters, **(self._moment if name in _NEED_THE_MOMENT else {})}
        return super().result(name, **(_taken_by(name, implied) | options))

    def command(self, name: str, *arguments: str) -> str:
        """It gives what the page shows. A reader at another machine has no use for one."""
        if not self._visit.offers_commands:
            return ""
        implied = self._moment if name == "explain" else {}
        if name == "query":
            implied = _taken_by(arguments[0], {**self._filters, **self._moment})
            if arguments[0] == "tools" and "as_of" in self._moment:
                implied["until"] = self._moment["as_of"]
        flags = {"--" + option.replace("_", "-"): value for option, value in implied.items()}
        added = (word for pair in flags.items() if pair[0] not in arguments for word in pair)
        return super().command(name, *arguments, *added)


def _taken_by(name: str, options: Mapping[str, str]) -> dict[str, str]:
    known = (*RESULTS[name].filters, *RESULTS[name].options)
    return {option: value for option, value in options.items() if option in known}
