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
from beliefwax.analytics.results.wilson import wilson
from beliefwax.schemas.verdicts import AGREEMENT
from beliefwax.schemas.wording import counted, duration

_FALSE_ALARMS = 0.01
_GROUPS_SHOWN = 12
_MOST_DAYS = 90
UNDECIDED = ("asked_back", "informed", "unclear")
_RESERVATIONS = ["but", "no", "not", "if", "after", "only", "unless", "except"]


def findings(survey: Survey) -> Iterator[Finding]:
    team = survey.result("yield").row(0, named=True)
    if team["answered"]:
        yield _share(survey, team)
        yield from _stampers(survey)
        yield from _unlisted_yes(survey)
    if team["missed"]:
        yield Finding(
            "yield",
            "bad",
            f"In {counted(team['missed'], 'case')}, work that was never asked about was vetoed or "
            "fixed",
            "The work had merged, and its session had raised no question by then. A fix of the "
            "work of two sessions counts twice.",
            survey.command("query", "misses"),
        )


def _share(survey: Survey, team: dict[str, Any]) -> Finding:
    """The headline is of all answers: a share of those that decided would overstate it."""
    undecided = sum(team[name] for name in UNDECIDED)
    answers = team["answered"] + undecided
    interval = f"{team['share_low']:.0%} to {team['share_high']:.0%}"
    detail = (
        f"Of {counted(answers, 'answer')}, {team['no']:,} changed it and {team['stamps']:,} let "
        "the agent go on. "
    )
    if undecided:
        detail += (
            f"The other {undecided:,} asked back, gave a fact or were unclear. Among those that "
            f"decided, the share is {team['share']:.0%}, or {interval} allowing for chance."
        )
    else:
        detail += f"Allowing for chance, the share is {interval}."
    if team["one_sided"]:
        detail += f" This leaves out {counted(team['one_sided'], 'question')} from one-sided logs."
    return Finding(
        "yield",
        "plain",
        f"{team['no'] / answers:.0%} of the answers to agents' questions changed the plan",
        detail,
        survey.command("query", "yield", "--by", "kind"),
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
            f"They said yes in {row['stamps']:,} of {counted(row['answered'], 'decision')}"
            + ("" if wait is None else f", typically after {duration(wait)}")
            + f". The others said yes in {1 - row['others']:.0%}."
            + f" In all, {rows.height:,} engineers do so." * (rows.height > MOST_OF_A_KIND),
            survey.command("query", "yield", "--by", "engineer"),
            about=("engineer", row["engineer"]),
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
    yield from _verdicts(survey)
    for group in ("kind", "engineer"):
        counts = survey.result("yield", by=group).drop_nulls([group, "share"])
        shown = counts.sort("share_high", group).head(_GROUPS_SHOWN).sort("share", descending=True)
        yield charts.intervals(
            f"Answers that changed the plan, by {group}",
            "Among those that said yes or no, on a line from 0 to 100%."
            + f" The lowest {shown.height} of {counts.height:,}." * (counts.height > shown.height),
            shown,
            name=group,
            value="share",
            low="share_low",
            high="share_high",
            counts=("answered",),
            is_half=True,
        )
    repeated = survey.result("no-answers").filter(pl.col("times") > 1)
    yield table("Noes that recur", repeated, "answer", "times", is_half=True)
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
        "Among those that said yes or no, with 95% intervals. A week starts on Monday.",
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
        series={"no": "changed the plan", "stamps": "let the agent go on", "missed": "missed"},
        below=["missed"],
    )


def _verdicts(survey: Survey) -> Iterator[Panel]:
    columns = ("no", "stamps", *UNDECIDED, "one_sided")
    kinds = survey.result("yield", by="kind").filter(pl.sum_horizontal(columns) > 0)
    notes = []
    if kinds["kind"].is_in(list(survey.rules.queen.reading.kinds)).any():
        notes.append(
            "Where a log states no decision, word rules read the answer. The default rules agree "
            f"with {AGREEMENT.share:.0%} of {AGREEMENT.answers} model-labelled answers that they "
            "were not written for."
        )
    if kinds["one_sided"].sum():
        notes.append(
            "One-sided answers never enter a share, as their logs omit approvals or all decisions. "
            "For Claude Code, `beliefwax import otel` reads the other side."
        )
    if notes:
        yield table("Verdicts by kind", kinds, "kind", *columns, note=" ".join(notes))
