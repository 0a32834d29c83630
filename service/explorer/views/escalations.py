"""The questions that agents put to people, for the team or a part of it."""

from collections.abc import Iterator, Mapping

from beliefwax.analytics.report import team
from beliefwax.analytics.report.parts import Section, counts, label, table
from beliefwax.analytics.report.subjects import escalations
from beliefwax.service.explorer.links import address
from beliefwax.service.explorer.visit import Heading, Part, View, Visit

_TEAM_TOPICS = ("stop-asking", "keep-asking", "weeks")


def parts(visit: Visit) -> Iterator[Part]:
    survey = visit.survey(**visit.given)
    sums = survey.result("yield").row(0, named=True)
    facts = counts({"decision": sums["answered"], "rubber stamp": sums["stamps"]})
    if sums["answered"]:
        facts += [
            (f"{sums['share']:.0%}", "changed the plan"),
            (f"{sums['reward']:,.0f}", "reward"),
        ]
    lede = "Whether asking a person changed the plan, and what should have been asked."
    yield filtered(Heading("Escalations", lede, tuple(facts)), "escalations", visit.given)
    yield from escalations.findings(survey)
    if not visit.given:
        yield from (each for each in team.findings(survey) if each.topic in _TEAM_TOPICS)
        yield from (each for each in team.sections(survey) if each.id in _TEAM_TOPICS)
    yield from (each._replace(title="Yield") for each in escalations.sections(survey))
    columns = ("time", "engineer", "kind", "question", "answer", "verdict")
    answers = table("The latest first", survey.result("answers").reverse(), *columns, most=10)
    yield Section("answers", "Answers", survey.command("query", "answers"), [answers])


def filtered(heading: Heading, path: str, given: Mapping[str, str]) -> Heading:
    """Says what a view is narrowed to, and offers the whole."""
    if not given:
        return heading
    return heading._replace(
        title=f"{heading.title}: {', '.join(map(label, given.values()))}",
        lede=f"Narrowed to one {' and one '.join(given)}.",
        see=(("Show all", address(path)),),
    )


VIEW = View(
    parts,
    ("queen_lines", "events_episodes"),
    ("engineer", "repo", "kind", "session"),
    "No question was raised or answered here. They come from the streams answers, vetoes and "
    "merges, or from `beliefwax import`.",
)
