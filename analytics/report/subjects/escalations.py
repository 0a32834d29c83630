"""What the report says of the questions that agents put to people."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import polars as pl

from beliefwax.analytics.report import charts
from beliefwax.analytics.report.parts import (
    MOST_OF_A_KIND,
    Finding,
    Panel,
    Section,
    label,
    named,
    table,
)
from beliefwax.analytics.report.survey import Survey
from beliefwax.analytics.results.queen import wilson
from beliefwax.schemas.wording import counted, duration

_FALSE_ALARMS = 0.01
_GROUPS_SHOWN = 12
_MOST_DAYS = 90
_RESERVATIONS = ["but", "no", "not", "if", "after", "only", "unless", "except"]


def findings(survey: Survey) -> Iterator[Finding]:
    team = survey.result("yield").row(0, named=True)
    if team["answered"]:
        neither = sum(team[name] for name in ("asked_back", "informed", "unclear", "one_sided"))
        whole = "yes-or-no answers" if neither else "questions put to engineers"
        yield Finding(
            "yield",
            "plain",
            f"{team['share']:.0%} of the {whole} changed the plan",
            f"Of {counted(team['answered'], 'answer')}, {team['stamps']:,} only said yes. Allowing "
            f"for chance, the share is {team['share_low']:.0%} to {team['share_high']:.0%}."
            + f" It leaves out {neither:,} that were neither yes nor no, or one-sided."
            * bool(neither),
            survey.command("query", "yield", "--by", "kind"),
        )
        yield from _stampers(survey)
        yield from _unlisted_yes(survey)
    if team["missed"]:
        yield Finding(
            "yield",
            "bad",
            f"Agents should have asked first in {counted(team['missed'], 'case')}",
            "The work had merged when a person vetoed it or had to fix it, and its session had "
            "raised no question.",
            survey.command("query", "misses"),
        )


def _stampers(survey: Survey) -> Iterator[Finding]:
    """Those who object under half as often as the rest, by a margin that chance would not give."""
    engineers = survey.result("yield", by="engineer").filter(pl.col("answered") > 0)
    no, answered = pl.col("no"), pl.col("answered")
    others_no, others_answered = no.sum() - no, answered.sum() - answered
    z = NormalDist().inv_cdf(1 - _FALSE_ALARMS / engineers.height)
    rows = (
        engineers.with_columns(others=others_no / others_answered)
        .filter(
            wilson(no, answered, z)[1] < wilson(others_no, others_answered, 1)[0],
            pl.col("share") < pl.col("others") / 2,
        )
        .drop_nulls("engineer")
    )
    for row in rows.sort("share_high").head(MOST_OF_A_KIND).to_dicts():
        waits = survey.result("waits", by="engineer").filter(engineer=row["engineer"])
        wait = waits["median_seconds"].item()
        yield Finding(
            "yield",
            "bad",
            f"{label(row['engineer'])} rubber-stamps",
            f"They said yes to {row['stamps']:,} of {counted(row['answered'], 'question')}"
            + ("" if wait is None else f", typically after {duration(wait)}")
            + f". The others said yes to {1 - row['others']:.0%}."
            + f" In all, {rows.height:,} engineers do so." * (rows.height > MOST_OF_A_KIND),
            survey.command("query", "yield", "--by", "engineer"),
        )


def _unlisted_yes(survey: Survey) -> Iterator[Finding]:
    words = pl.col("answer").str.split(" ")
    rows = survey.result("no-answers").filter(
        words.list.first().is_in([word.lower() for word in survey.rules.queen.yes_words]),
        words.list.len() <= 3,
        words.list.set_intersection(_RESERVATIONS).list.len() == 0,
        pl.col("times") > 1,
    )
    for answer, times, _ in rows.head(1).iter_rows():
        yield Finding(
            "yield",
            "plain",
            f'"{named(answer)}" counted as a no {times:,} times',
            "If it means yes, add its words to yes_words in the rules and run the log again.",
            survey.command("query", "no-answers"),
        )


def sections(survey: Survey) -> Iterator[Section]:
    yield Section(
        "yield",
        "Escalations",
        survey.command("query", "yield", "--by", "week"),
        [*_escalations(survey)],
    )


def _escalations(survey: Survey) -> Iterator[Panel]:
    team = survey.result("yield").row(0, named=True)
    if team["answered"] or team["missed"]:
        yield from _over_time(survey, team)
    for group in ("kind", "engineer") if team["answered"] else ():
        counts = survey.result("yield", by=group).drop_nulls("share")
        shown = counts.sort("share_high", group).head(_GROUPS_SHOWN).sort("share", descending=True)
        yield charts.intervals(
            f"Answers that changed the plan, by {group}",
            f"The lowest {shown.height} of {counts.height:,}." * (counts.height > shown.height),
            shown,
            name=group,
            value="share",
            low="share_low",
            high="share_high",
            counts=("answered",),
            is_half=True,
        )
    yield table("The commonest noes", survey.result("no-answers"), "answer", "times", is_half=True)
    yield table(
        "Still open, the oldest first",
        survey.result("open-escalations"),
        "time",
        "engineer",
        "question",
        is_half=True,
    )
    yield table(
        "The latest misses",
        survey.result("misses").reverse(),
        "time",
        "engineer",
        "repo",
        "cause",
        "correction",
    )


def _over_time(survey: Survey, team: dict[str, Any]) -> Iterator[Panel]:
    weeks, rules = survey.result("yield", by="week"), survey.rules.query
    yield Panel(
        "The share of answers that changed the plan, by week",
        "With 95% intervals. A week starts on Monday.",
        {"": charts.shares(answered, "week")}
        if (answered := weeks.drop_nulls("share")).height
        else {},
        is_half=True,
    )
    yield charts.bars(
        "Reward by week",
        f"In all it is {team['reward']:,.10g}: {team['no']:,} that changed the plan, less "
        f"{rules.alpha:g} for each of {counted(team['stamps'], 'rubber stamp')} and "
        f"{rules.beta:g} for each of {counted(team['missed'], 'miss', 'misses')}.",
        weeks,
        period="week",
        series={"reward": "reward"},
        is_half=True,
    )
    period = "day" if survey.result("yield", by="day").height <= _MOST_DAYS else "week"
    yield charts.bars(
        f"Answers and misses by {period}",
        "",
        survey.result("yield", by=period),
        period=period,
        series={"no": "changed the plan", "stamps": "only said yes", "missed": "missed"},
        below=["missed"],
    )
