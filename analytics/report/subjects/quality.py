"""What the report says of the records themselves."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.report.parts import Finding, Panel, Section, named, table
from beliefwax.analytics.report.survey import Survey
from beliefwax.schemas.wording import counted


def findings(survey: Survey) -> Iterator[Finding]:
    status = survey.result("status")
    if refused := int(status["dead_letters"].sum()):
        commonest = survey.result("reasons").filter(outcome="dead_letters")["reason"][0]
        yield Finding(
            "quality",
            "bad",
            f"{refused:,} of {counted(int(status['read'].sum()), 'record')} could not be used",
            f"The commonest reason: {named(commonest, 400)}",
            survey.command("query", "dead-letters"),
        )
    if unknown := survey.result("yield")["merge_unknown"].item():
        yield Finding(
            "yield",
            "plain",
            f"{counted(unknown, 'veto', 'vetoes')} could not be judged",
            "Nothing says whether the work had merged. Send merges, or set merged on each veto.",
            survey.command("query", "yield", "--by", "repo"),
        )


def sections(survey: Survey) -> Iterator[Section]:
    yield Section(
        "quality", "Data quality", survey.command("query", "reasons"), [*_quality(survey)]
    )


def _quality(survey: Survey) -> Iterator[Panel]:
    outcomes = ("read", "applied", "ignored", "duplicates", "dead_letters")
    yield table(
        "How each record ended",
        survey.result("status").filter(pl.col("read") > 0),
        "stream",
        *outcomes,
    )
    yield table(
        "Why records were ignored or refused",
        survey.result("reasons"),
        "stream",
        "outcome",
        "reason",
        "records",
    )
