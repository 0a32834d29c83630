"""What a team that works with coding agents should change. It leads the report."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from beliefwax.analytics.report.parts import Finding, Section
from beliefwax.analytics.report.survey import Survey
from beliefwax.analytics.report.team import keep_asking, limits, stop_asking, tell, weeks
from beliefwax.analytics.report.team.evidence import has_coding_agents

_TOPICS = (stop_asking, keep_asking, tell, weeks, limits)
_PARTS: WeakKeyDictionary[Survey, list[Finding | Section]] = WeakKeyDictionary()


def findings(survey: Survey) -> Iterator[Finding]:
    return (part for part in _parts(survey) if isinstance(part, Finding))


def sections(survey: Survey) -> Iterator[Section]:
    return (part for part in _parts(survey) if isinstance(part, Section))


def _parts(survey: Survey) -> list[Finding | Section]:
    """A topic gives its findings and its evidence in one pass, so that they agree."""
    if survey not in _PARTS:
        topics = _TOPICS if has_coding_agents(survey) else ()
        _PARTS[survey] = [part for topic in topics for part in topic.parts(survey)]
    return _PARTS[survey]
