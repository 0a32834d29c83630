"""A report's findings and sections, from each subject in turn."""

from collections.abc import Iterator

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.report import team
from beliefwax.analytics.report.parts import Finding, Section, counts
from beliefwax.analytics.report.subjects import (
    agents,
    escalations,
    opinion,
    places,
    quality,
    trends,
)
from beliefwax.analytics.report.survey import Survey

_SUBJECTS = (team, places, trends, opinion, escalations, agents, quality)


def title(survey: Survey) -> str:
    if any(team.findings(survey)):
        return "What your team should change"
    return "What your agents have come to believe"


def totals(survey: Survey) -> list[tuple[str, str]]:
    """How much the store holds: each number, and its noun."""
    if calls := int(survey.result("tools")["calls"].sum()):
        return counts({"tool call": calls, "session": survey.result("tools", by="session").height})
    return counts(
        {
            "event": int(survey.result("status")["read"].sum()),
            "agent": survey.agents,
            "place": survey.result("ranking").height,
            "answer": sum(survey.result("yield").select("answered", *escalations.UNDECIDED).row(0)),
        }
    )


def pruning(ledgers: Ledgers) -> str:
    if ledgers.cut is None:
        return ""
    return (
        f"History before {ledgers.cut:%Y-%m-%d %H:%M} UTC was pruned. Beliefs, track records and "
        "totals still count it; trends, shifts, lists and the advice for a team leave it out."
    )


def findings(survey: Survey) -> list[Finding]:
    """What a survey shows, in plain sentences. Each claim has a test behind it, or is a count."""
    return list(each_finding(survey))


def each_finding(survey: Survey) -> Iterator[Finding]:
    # Of tools and files, a team wants its own findings, not the beliefs that lie behind them.
    subjects = (
        _SUBJECTS if survey.result("tools").is_empty() else (team, escalations, agents, quality)
    )
    return (finding for subject in subjects for finding in subject.findings(survey))


def sections(survey: Survey) -> list[Section]:
    """The evidence, less the sections that have nothing to show."""
    every = (trimmed(section) for subject in _SUBJECTS for section in subject.sections(survey))
    return [section for section in every if section.panels]


def trimmed(section: Section) -> Section:
    """Less the panels that have nothing to show."""
    panels = [each for each in section.panels if any(view.rows for view in each.views.values())]
    return section._replace(panels=panels)
