"""Keep asking: the sorts of question whose answers change the plan."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import polars as pl

from beliefwax.analytics.report import charts
from beliefwax.analytics.report.parts import MOST_OF_A_KIND, Finding, Section, named, table
from beliefwax.analytics.report.survey import Survey
from beliefwax.analytics.report.team.evidence import answers
from beliefwax.analytics.results.wilson import wilson
from beliefwax.schemas.wording import counted

_TOPIC = "keep-asking"
_FEWEST_ANSWERS = 10
_ROWS_SHOWN = 12
_FALSE_ALARMS = 0.01
_KINDS = {
    "plan": "for approval of plans",
    "choice": "multiple-choice questions",
    "prose": "free-form questions",
}
_CHANGED = pl.col("verdict") == "redirected"


def parts(survey: Survey) -> Iterator[Finding | Section]:
    two_sided = answers(survey).filter(~pl.col("one_sided"))
    judged = two_sided.filter(pl.col("verdict").is_in(["accepted", "redirected"]))
    shares = _shares(judged)
    command = survey.command("query", "yield", "--by", "kind")
    outstanding = _outstanding(shares)
    for row in outstanding.head(MOST_OF_A_KIND).to_dicts():
        yield _finding(row, command)
    if outstanding.is_empty():
        yield _nothing_stands_out(judged, two_sided.height, shares, command)

    panels = [
        charts.intervals(
            "How often an answer changed the plan",
            "Only answers that accept or redirect count, and no one-sided ones."
            + f" These are {_ROWS_SHOWN} of {shares.height:,}." * (shares.height > _ROWS_SHOWN),
            shares.head(_ROWS_SHOWN),
            name="asking",
            value="share",
            low="low",
            high="high",
            counts=("changed", "answers", "sessions"),
        ),
        table(
            "Permissions that people refused",
            _refusals(answers(survey)),
            *("request", "refusals", "sessions"),
            note="They are one-sided: the approvals are not logged, so there is no share.",
            most=5,
        ),
        table(
            "The latest answers that changed the plan",
            judged.filter(_CHANGED).drop_nulls("answer").sort("time", "id", descending=True),
            *("question", "answer"),
            most=5,
        ),
    ]
    yield Section(_TOPIC, "Keep asking", command, panels)


def _shares(judged: pl.DataFrame) -> pl.DataFrame:
    """One row per sort of question, and per file that enough questions named."""
    permission = pl.format("before {}", pl.coalesce("command", "tool", pl.lit("a tool call")))
    changed, total = pl.col("changed"), pl.col("answers")
    counts = {
        "answers": pl.len().cast(pl.Int64),
        "changed": _CHANGED.sum().cast(pl.Int64),
        "sessions": pl.col("session").n_unique(),
    }
    sorts = judged.group_by(asking=pl.col("kind").replace_strict(_KINDS, default=permission))
    files = judged.explode("files").drop_nulls("files").group_by(asking="about " + pl.col("files"))
    low, high = wilson(changed, total)
    return (
        pl.concat([sorts.agg(**counts), files.agg(**counts).filter(total >= _FEWEST_ANSWERS)])
        .with_columns(
            share=changed / total,
            low=low,
            high=high,
            other_changed=judged.filter(_CHANGED).height - changed,
            other_answers=judged.height - total,
        )
        .sort("low", "answers", "asking", descending=[True, True, False])
    )


def _refusals(rows: pl.DataFrame) -> pl.DataFrame:
    return (
        rows.filter("one_sided", pl.col("verdict") != "accepted", kind="permission")
        .group_by(request=pl.coalesce("command", "tool"))
        .agg(refusals=pl.len(), sessions=pl.col("session").n_unique())
        .sort("refusals", "request", descending=[True, False])
    )


def _outstanding(shares: pl.DataFrame) -> pl.DataFrame:
    """Changed more often than the rest by more than chance; with few others, mostly changed."""
    tested = shares.filter(pl.col("answers") >= _FEWEST_ANSWERS)
    z = NormalDist().inv_cdf(1 - _FALSE_ALARMS / max(1, tested.height))
    share, rest = pl.col("share"), pl.col("other_changed") / pl.col("other_answers")
    low = wilson(pl.col("changed"), pl.col("answers"), z)[0]
    high = wilson(pl.col("other_changed"), pl.col("other_answers"), z)[1]
    margin = ((share - low) ** 2 + (high - rest) ** 2).sqrt()  # Newcombe's, for a difference
    has_rest = pl.col("other_answers") >= _FEWEST_ANSWERS
    return tested.filter(pl.when(has_rest).then(share - rest > margin).otherwise(low > 0.5))


def _finding(row: dict[str, Any], command: str) -> Finding:
    detail = (
        f"People changed the plan in {row['changed']:,} of {counted(row['answers'], 'answer')} "
        f"from {counted(row['sessions'], 'session')}: {row['share']:.0%}, or {row['low']:.0%} to "
        f"{row['high']:.0%} allowing for chance."
    )
    if others := row["other_answers"]:
        detail += f" For the other {counted(others, 'answer')}, it was "
        detail += f"{row['other_changed'] / others:.0%}."
    return Finding(_TOPIC, "good", f"Keep asking {named(row['asking'], 50)}", detail, command)


def _nothing_stands_out(
    judged: pl.DataFrame, answered: int, shares: pl.DataFrame, command: str
) -> Finding:
    if (shares["answers"] < _FEWEST_ANSWERS).all():
        headline = "Keep asking: too few answers to tell where"
        detail = (
            f"It takes {_FEWEST_ANSWERS} answers to one sort of question that accept or "
            f"redirect. The logs have {judged.height:,} of all sorts."
        )
    else:
        changed = judged.filter(_CHANGED).height
        headline = "Keep asking: no sort of question stands out"
        detail = (
            f"Of {answered:,} answers, {changed:,} changed the plan and "
            f"{judged.height - changed:,} accepted it; any others asked back, gave information or "
            "were unclear. No kind, command or file differs from the rest by more than chance."
        )
    return Finding(_TOPIC, "plain", headline, detail, command)
