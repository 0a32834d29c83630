"""How far the findings can be trusted: what word rules get right, and what logs leave out."""

from collections.abc import Iterator

from beliefwax.analytics.report.parts import Finding, Section
from beliefwax.analytics.report.survey import Survey
from beliefwax.analytics.report.team.evidence import answers
from beliefwax.schemas.verdicts import AGREEMENT


def parts(survey: Survey) -> Iterator[Finding | Section]:
    one_sided = int(answers(survey)["one_sided"].sum())
    yield Finding(
        "keep-asking",
        "plain",
        "How far to trust the verdicts",
        "Unless the log states a decision, word rules read each answer. Their measured agreement "
        f"with {AGREEMENT.answers:,} model-labelled answers that they were not written for is "
        f"{AGREEMENT.share:.0%}. One-sided answers ({one_sided:,} here) are counted and shown, "
        "and never enter a share: Claude Code's transcripts log only the permissions that were "
        "refused, and Codex logs requests without decisions. For Claude Code's approvals, set "
        "these variables while `beliefwax serve` runs.",
        survey.command("serve"),
        "CLAUDE_CODE_ENABLE_TELEMETRY=1\nOTEL_LOGS_EXPORTER=otlp\nOTEL_LOG_TOOL_DETAILS=1\n"
        "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL=http/json\n"
        "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=http://127.0.0.1:8642/v1/logs",
    )
