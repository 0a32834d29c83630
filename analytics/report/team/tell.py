"""Tell the agents: a line for CLAUDE.md or AGENTS.md about each failure that keeps coming back."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from beliefwax.analytics.report.parts import MOST_OF_A_KIND, Finding, Section, named, table
from beliefwax.analytics.report.survey import Survey
from beliefwax.analytics.report.team.evidence import calls, within
from beliefwax.analytics.report.team.recurring import FEWEST_SESSIONS, recurring
from beliefwax.schemas.wording import counted, shortened

_TOPIC = "tell-the-agents"
_LINES_SHOWN = 5
_FILES = {"claude-code": "CLAUDE.md", "otel": "CLAUDE.md", "codex": "AGENTS.md"}
_MISSING = {
    "path": ("does not exist", "do not look for it"),
    "program": ("is not installed", "do not run it"),
}


def parts(survey: Survey) -> Iterator[Finding | Section]:
    causes = recurring(calls(survey))
    lines = [_line(row) for row in causes.iter_rows(named=True)]
    causes = causes.with_columns(line=pl.Series(lines, dtype=pl.String))
    tools, command = survey.result("tools"), survey.command("query", "tools", "--by", "command")
    for own in causes.partition_by("repo")[:MOST_OF_A_KIND]:
        yield _finding(survey, own)
    if causes.is_empty():
        detail = (
            f"Of {counted(int(tools['calls'].sum()), 'tool call')}, {tools['failures'].sum():,} "
            f"failed. A line needs one cause in {FEWEST_SESSIONS} sessions of a repository."
        )
        headline = "Tell the agents: no failure recurs often enough"
        yield Finding(_TOPIC, "plain", headline, detail, command)

    counts = ("calls", "failures", "commonest_error")
    panels = [
        table(
            "Failures that recur across sessions",
            causes,
            *("repo", "sessions", "failures", "last", "line"),
            note="Read a line before you paste it: it quotes the logs.",
            most=20,
        ),
        table("Failures by tool", tools, "tool", *counts, note="A rejection is no failure."),
        table("Failures by command", survey.result("tools", by="command"), "command", *counts),
    ]
    yield Section(_TOPIC, "Tell the agents", command, panels)


def _finding(survey: Survey, causes: pl.DataFrame) -> Finding:
    """One block to paste into a repository's file, headed by its first line."""
    shown, row = causes.head(_LINES_SHOWN), causes.row(0, named=True)
    subject = named(row["subject"], 60)
    if row["cause"] == "error":
        headline = f"Tell the agents about an error that recurs in {subject}"
    else:
        headline = f"Tell the agents that {subject} {_MISSING[row['cause']][0]}"
    latest = f", most recently on {row['last']:%Y-%m-%d}" if row["last"] else ""
    detail = (
        f"{row['failures']:,} calls failed this way, in {row['sessions']:,} sessions"
        f"{within(row['repo'])}{latest}. "
    )
    if shown.height > 1:
        *most, last = (f"{sessions:,}" for sessions in shown["sessions"])
        detail += f"The lines below rest on {', '.join(most)} and {last} sessions. "
    sources = {source for each in shown["sources"] for source in each}
    files = sorted({_FILES.get(source, "AGENTS.md") for source in sources})
    detail += f"Add {'them' if shown.height > 1 else 'this'} to {' and '.join(files)}."
    if causes.height > shown.height:
        detail += f" The report's table has {causes.height - shown.height:,} more."
    by = "file" if row["cause"] == "path" and "codex" not in row["sources"] else "tool,command"
    return Finding(
        _TOPIC,
        "bad",
        headline,
        detail,
        survey.command("query", "tools", "--by", by),
        "\n".join(shown["line"]),
    )


def _line(row: dict[str, Any]) -> str:
    subject = _quoted(row["subject"])
    if row["cause"] == "error":
        return (
            f"- {subject} has failed before with errors like {_quoted(row['error'])}; avoid them."
        )
    state, advice = _MISSING[row["cause"]]
    if row["instead"]:
        advice = f"use {_quoted(row['instead'])}"
    return f"- {subject} {state}; {advice}."


def _quoted(text: str) -> str:
    """One short code span: log text must not become an instruction, a heading or an @import."""
    visible = "".join(letter if letter.isprintable() else " " for letter in text)
    return "`" + shortened(" ".join(visible.replace("`", "'").split()), 120) + "`"
