"""What asking costs and what not asking costs: hours waited, and rework, week by week."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.report import charts
from beliefwax.analytics.report.parts import Finding, Section
from beliefwax.analytics.report.survey import Survey
from beliefwax.analytics.report.team.evidence import answers
from beliefwax.schemas.wording import counted, duration

_TOPIC = "weeks"
_HOUR = 3600
_WEEK = pl.col("time").dt.truncate("1w").dt.date()


def parts(survey: Survey) -> Iterator[Finding | Section]:
    waits = answers(survey).select("time", seconds="waited_seconds").drop_nulls()
    # Nobody sat through a night's wait, and a few such would hide all the others.
    hours = _weekly(waits, hours=pl.col("seconds").clip(None, _HOUR).sum() / _HOUR)
    rework = _weekly(
        survey.result("rework"), unasked=(~pl.col("asked")).sum(), asked=pl.col("asked").sum()
    )
    command = survey.command("query", "waits", "--by", "week")
    yield _waited(waits["seconds"], hours, command)
    yield _reworked(survey.result("rework"), rework, survey.command("query", "rework"))

    charted = (
        (
            "Hours that agents waited for people",
            "A wait counts for an hour at most, in the week in which it ended. Permission prompts "
            "that were approved are left out, as logs do not time them.",
            hours,
            {"hours": "hours"},
        ),
        (
            "Rework",
            "Reverts and quick fixes of a session's lines, by whether the session had "
            "asked about one of those files.",
            rework,
            {"unasked": "had not asked", "asked": "had asked"},
        ),
    )
    panels = [
        charts.bars(title, note, frame, period="week", series=series, is_half=True)
        for title, note, frame, series in charted
    ]
    yield Section(_TOPIC, "Week by week", command, panels)


def _weekly(rows: pl.DataFrame, **sums: pl.Expr) -> pl.DataFrame:
    return rows.group_by(week=_WEEK).agg(**sums).sort("week")


def _waited(seconds: pl.Series, hours: pl.DataFrame, command: str) -> Finding:
    if seconds.is_empty():
        detail = "No question in the logs has both the time of asking and the time of the answer."
        return Finding(_TOPIC, "plain", "Hours waited: no wait was timed", detail, command)
    worst = hours.sort("hours", "week").row(-1, named=True)
    detail = (
        f"The logs time {counted(len(seconds), 'answer')}, and the median wait was "
        f"{duration(seconds.to_frame().median().item())}."
    )
    if hours.height > 1:
        detail += f" The week of {worst['week']} had most: {_hours(worst['hours'])}."
    if longer := int((seconds > _HOUR).sum()):
        detail += (
            f" A wait counts for an hour at most. {counted(longer, 'was', 'were')} longer, such as "
            f"overnight; counted in full, the total is {_hours(float(seconds.sum()) / _HOUR)}."
        )
    headline = f"Agents waited {_hours(float(hours['hours'].sum()))} for people"
    return Finding(_TOPIC, "plain", headline, detail, command)


def _hours(hours: float) -> str:
    return f"{hours:,.0f} hours" if hours >= 2 else duration(hours * _HOUR)


def _reworked(rework: pl.DataFrame, weeks: pl.DataFrame, command: str) -> Finding:
    if rework.is_empty():
        detail = (
            "It shows only in git history, where a commit can be tied to a session. "
            "`beliefwax import git PATH` reads a repository."
        )
        return Finding(_TOPIC, "plain", "Rework: none was found", detail, command)
    totals = weeks.with_columns(total=pl.col("asked") + pl.col("unasked"))
    worst = totals.sort("total", "week").row(-1, named=True)
    corrections = counted(rework.n_unique(["id", "time"]), "revert or fix", "reverts and fixes")
    detail = (
        f"That is {corrections}, counted once for each session whose lines they changed. In "
        f"{weeks['unasked'].sum():,} of the cases, the session had asked about none of the files."
    )
    if weeks.height > 1:
        detail += f" The week of {worst['week']} had most: {worst['total']:,}."
    headline = f"Agents' work was reworked {counted(rework.height, 'time')}"
    return Finding(_TOPIC, "bad", headline, detail, command)
