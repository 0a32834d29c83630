"""What the report says of agents: their false beliefs, open loops, skills and health."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.report.parts import Finding, Panel, Section, label, table
from beliefwax.analytics.report.survey import Survey
from beliefwax.schemas.wording import counted


def findings(survey: Survey) -> Iterator[Finding]:
    wrong, total = survey.false_beliefs
    for row in wrong.head(1).to_dicts():
        yield Finding(
            "scenes",
            "plain",
            f"Agents hold {counted(total, 'false belief')} about where things are",
            f"In {label(row['room'])}, {label(row['subject'])} thinks that {_mistake(row)}",
            survey.command("query", "false-beliefs"),
            about=("room", row["room"]),
        )
    for row in survey.declining.head(1).to_dicts():
        yield Finding(
            "competence",
            "bad",
            f"{label(row['agent'])} is getting worse at {label(row['capability'])}",
            f"Its score is {row['score']:.2f} of 1, and its recent outcomes fall by more than "
            f"chance would give.{_others(survey.declining, 'skill')}",
            survey.command("query", "competence", "--agent", row["agent"]),
            about=("agent", row["agent"]),
        )
    for row in survey.unhealthy.head(1).to_dicts():
        yield Finding(
            "health",
            "bad",
            f"The {label(row['module'])} module of {label(row['agent'])} is unhealthy",
            f"Its health is {row['score']:.2f} of 1, which makes its status {row['status']}."
            + _others(survey.unhealthy, "module"),
            survey.command("query", "health", "--agent", row["agent"]),
            about=("agent", row["agent"]),
        )


def _mistake(row: dict[str, str]) -> str:
    if "item" in row:  # containers hold many items, so a belief is about an item
        held, truth = (label(row[name] or "no container") for name in ("holds", "truth"))
        return f"the {label(row['item'])} is in {held}. It is in {truth}."
    held, truth = (label(row[name] or "nothing") for name in ("holds", "truth"))
    return f"the {label(row['container'])} holds {held}. It holds {truth}."


def _others(rows: pl.DataFrame, name: str) -> str:
    return f" The same goes for {counted(rows.height - 1, f'other {name}')}." * (rows.height > 1)


def sections(survey: Survey) -> Iterator[Section]:
    yield Section(
        "scenes",
        "False beliefs",
        survey.command("query", "false-beliefs"),
        [*_false_beliefs(survey)],
    )
    yield Section("loops", "Open loops", survey.command("query", "loops"), [*open_loops(survey)])
    yield Section(
        "competence",
        "Declining competence",
        survey.command("query", "competence"),
        [*_competence(survey)],
    )
    yield Section(
        "health", "Unhealthy modules", survey.command("query", "health"), [*_health(survey)]
    )


def _false_beliefs(survey: Survey) -> Iterator[Panel]:
    wrong, total = survey.false_beliefs
    about, absent = ("item", "(nowhere)") if "item" in wrong else ("container", "(empty)")
    yield table(
        "Who is wrong about where things are, open rooms first",
        wrong.with_columns(pl.col("holds", "truth").fill_null(absent)),
        *("room", "subject", about, "holds", "truth"),
        note=f"These are {wrong.height} of {total:,}." if total > wrong.height else "",
    )


def open_loops(survey: Survey) -> Iterator[Panel]:
    loops = survey.result("loops").sort("time", nulls_last=True, maintain_order=True)
    columns = ("time", "agent", "entity", "description", "priority")
    yield table("What agents still mean to follow up, the oldest first", loops, *columns)


def _competence(survey: Survey) -> Iterator[Panel]:
    columns = ("agent", "capability", "score", "slope", "outcomes")
    yield table(
        "Outcomes that are falling by more than chance would give", survey.declining, *columns
    )


def _health(survey: Survey) -> Iterator[Panel]:
    signals = ("heartbeat", "errors", "latency", "dependencies")
    columns = ("agent", "module", "status", "score", *signals)
    yield table("Health and its four signals, from 0 (bad) to 1", survey.unhealthy, *columns)
