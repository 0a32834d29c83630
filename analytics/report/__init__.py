"""The report: one survey of a store, the findings that it supports, and a page that shows both."""

from beliefwax.analytics.report.contents import findings
from beliefwax.analytics.report.page import write_page
from beliefwax.analytics.report.parts import Finding
from beliefwax.analytics.report.survey import Survey

__all__ = ["Finding", "Survey", "findings", "write_page"]
