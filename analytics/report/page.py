"""One HTML file that needs nothing else."""

from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from beliefwax.analytics.report.contents import findings, sections
from beliefwax.analytics.report.survey import Survey
from beliefwax.schemas.wording import counted

_TEMPLATES = Environment(
    loader=PackageLoader("beliefwax.analytics.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(survey: Survey, path: Path) -> None:
    totals = {
        "event": int(survey.result("status")["read"].sum()),
        "agent": survey.agents,
        "place": survey.result("ranking").height,
        "answer": survey.result("yield")["answered"].item(),
    }
    page = _TEMPLATES.get_template("page.html").render(
        store=survey.path.resolve().name,
        written=datetime.now(UTC),
        totals=[counted(number, name).split(" ", 1) for name, number in totals.items() if number],
        findings=findings(survey),
        sections=sections(survey),
        plotly=get_plotlyjs(),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8")
