"""Coding agents' tool calls: all of them, or those of one tool, command, file or session."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.query import Query
from beliefwax.analytics.report import Survey, charts, team
from beliefwax.analytics.report.parts import Panel, Section, counts, first_of, table
from beliefwax.analytics.report.team.evidence import calls
from beliefwax.service.explorer.views.escalations import filtered
from beliefwax.service.explorer.visit import Heading, Part, View, Visit

_TOPIC = "tell-the-agents"


def parts(visit: Visit) -> Iterator[Part]:
    survey = visit.survey(**visit.given)
    tools = survey.result("tools")
    sizes = {"tool call": int(tools["calls"].sum()), "failure": int(tools["failures"].sum())}
    heading = Heading("Tools", "What coding agents ran, and what failed.", tuple(counts(sizes)))
    yield filtered(heading, "tools", visit.given)
    if tools.is_empty():
        return
    if not visit.given:
        yield from (each for each in team.findings(survey) if each.topic == _TOPIC)
        for section in (each for each in team.sections(survey) if each.id == _TOPIC):
            yield section._replace(panels=section.panels[:1])  # the rest is below, in full
    days = survey.result("tools", by="day").with_columns(ok=pl.col("calls") - pl.col("failures"))
    series = {"ok": "did not fail", "failures": "failed"}
    groups = [name for name in ("tool", "command", "file", "session") if name not in visit.given]
    panels = [
        *(_rates(survey, name) for name in groups),
        charts.bars("Calls by day", "", days, period="day", series=series),
    ]
    yield Section("rates", "Failure rates", survey.command("query", "tools"), panels)
    yield Section("calls", "Calls", "", [_failures(visit, survey)])


def _rates(survey: Survey, name: str) -> Panel:
    def draw(rows: pl.DataFrame) -> Panel:
        return charts.intervals(
            f"By {name}, the most failures first",
            "On a line from 0 to 100%. A rejection is no failure.",
            rows,
            name=name,
            value="rate",
            low="rate_low",
            high="rate_high",
            counts=("calls", "failures", "rejected"),
        )

    return first_of(survey.result("tools", by=name), draw, 8)


def _failures(visit: Visit, survey: Survey) -> Panel:
    where = {name: (value,) for name, value in visit.given.items() if name != "file"}
    rows = Query(where).matching(calls(survey).filter(outcome="failed"))
    if "file" in visit.given:
        rows = rows.filter(pl.col("files").list.contains(visit.given["file"]))
    rows = rows.with_columns(input=pl.coalesce("command_line", "file"))
    latest = rows.sort("time", "id", descending=True, nulls_last=True).collect()
    return table("The latest failures", latest, "time", "tool", "input", "error", most=10)


VIEW = View(
    parts,
    ("events_episodes", "queen_lines"),
    ("tool", "command", "file", "session", "repo", "engineer"),
    "There are no tool calls here. `beliefwax import` reads them from the logs of Claude Code and "
    "Codex, and /v1/logs takes Claude Code's as they happen.",
)
