"""The front page: the report's findings."""

from collections.abc import Iterator

from beliefwax.analytics.report import contents
from beliefwax.analytics.report.subjects import places
from beliefwax.service.explorer.moments import CLOCKS
from beliefwax.service.explorer.visit import Heading, Notice, Part, View, Visit


def parts(visit: Visit) -> Iterator[Part]:
    survey = visit.survey()
    yield Heading(contents.title(survey), facts=tuple(contents.totals(survey)))
    if visit.moment is not None and survey.agents:
        yield Notice(
            "Counts of records read and refused are under Dead letters, by their own time."
        )
    if survey.result("tools").is_empty():
        yield from places.sections(survey)
    yield from contents.each_finding(survey)


VIEW = View(
    parts,
    tuple(CLOCKS["as_of"]),
    empty="There are no findings yet. Post events to /v1/events/STREAM, or start the server with "
    "files or Kafka, and they will show here as they arrive.",
)
