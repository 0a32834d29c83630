"""One HTML file that needs nothing else."""

from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from beliefwax.analytics.report.contents import findings, pruning, sections, title, totals
from beliefwax.analytics.report.parts import label
from beliefwax.analytics.report.survey import Survey

TEMPLATES = Environment(
    loader=PackageLoader("beliefwax.analytics.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(survey: Survey, path: Path) -> None:
    evidence = sections(survey)
    views = (view for each in evidence for panel in each.panels for view in panel.views.values())
    page = TEMPLATES.get_template("page.html").render(
        title=title(survey),
        store=label(survey.path.resolve().name),
        pruning=pruning(survey.ledgers),
        written=datetime.now(UTC),
        totals=totals(survey),
        findings=findings(survey),
        sections=evidence,
        plotly=get_plotlyjs() if any(view.figure for view in views) else "",
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8")
