"""The rows that the team's findings rest on, and words that several of them use."""

import polars as pl

from beliefwax.analytics.report.parts import named
from beliefwax.analytics.report.survey import Survey
from beliefwax.analytics.results.tools import CALLS

_KINDS = ["choice", "plan", "permission", "prose"]


def calls(survey: Survey) -> pl.LazyFrame:
    return survey.ledgers.present(CALLS)


def answers(survey: Survey) -> pl.DataFrame:
    """Coding agents' questions that were answered, or whose answer the log does not show."""
    return survey.result("answers").filter(pl.col("kind").is_in(_KINDS))


def has_coding_agents(survey: Survey) -> bool:
    kinds = survey.result("yield", by="kind")["kind"]
    return kinds.is_in(_KINDS).any() or not calls(survey).head(1).collect().is_empty()


def within(repo: str | None) -> str:
    return f" of the {named(repo, 40)} repository" if repo else ""
