"""The team's yield: whether escalations were worth a person's time."""

import polars as pl

from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results.wilson import wilson
from beliefwax.schemas.queen import VERDICT_OF_LINE, QueenLine

_DAILY = ("engineer", "repo", "kind", "node", "tool", "command")
FILTERS = (*_DAILY, "session")
_VETO_FILTERS = ("engineer", "repo", "kind", "node", "session")
_PERIOD = ("since", "until", "as_of")
PERIODS = {"day": pl.col("time").dt.date(), "week": pl.col("time").dt.truncate("1w").dt.date()}
_GROUPS = PERIODS | {name: pl.col(name) for name in FILTERS}
_UNREWARDED = (
    "merge_unknown",
    "asked_back",
    "informed",
    "unclear",
    "one_sided",
    "rework",
    "rework_asked",
)
_COUNTED = {"no": "no", "stamps": "stamp", "missed": "missed"} | {n: n for n in _UNREWARDED}
_ANSWERED = (*VERDICT_OF_LINE, "one_sided")
CLOSINGS = (*_ANSWERED, "dismissed")
QUESTION = ("node", "session", "id")

DAILY_LINES = Aggregate(
    "daily-queen-lines-2",
    "queen_lines",
    lambda rows: rows.group_by(pl.col("time").dt.truncate("1d"), "line", *_DAILY).agg(
        pl.col("sign").sum()
    ),
)


def team_yield(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    is_finer = query.since or query.until or query.as_of or "session" in (*query.by, *query.where)
    lines = _asked(
        ledgers.whole("queen_lines") if is_finer else ledgers.present(DAILY_LINES), query
    )
    sums = {
        name: pl.col("sign").filter(pl.col("line") == line).sum() for name, line in _COUNTED.items()
    }
    totals = _grouped(lines, query, sums)
    if query.by:
        totals = totals.filter(pl.any_horizontal(pl.col(*_COUNTED) != 0))
    no, stamps, rules = pl.col("no"), pl.col("stamps"), ledgers.rules.query
    low, high = wilson(no, no + stamps)
    return totals.select(
        *query.by,
        "no",
        "stamps",
        "missed",
        answered=no + stamps,
        share=pl.when(no + stamps > 0).then(no / (no + stamps)),
        share_low=low,
        share_high=high,
        reward=no - rules.alpha * stamps - rules.beta * pl.col("missed"),
        **{name: name for name in _UNREWARDED},
    )


def waits(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    waited = pl.col("waited_seconds")
    measures = {
        "answered": pl.len(),
        "timed": waited.count(),
        "median_seconds": waited.median(),
        "p90_seconds": waited.quantile(0.9, "linear"),
        "total_hours": pl.when(waited.count() > 0).then(waited.sum() / 3600),
    }
    # A one-sided log that gives no time does not show that anyone was waited for.
    is_wait = (pl.col("line") != "one_sided") | waited.is_not_null()
    lines = _asked(ledgers.whole("queen_lines"), query).filter(pl.col("line").is_in(_ANSWERED))
    each = (  # by day, as the totals of pruned lines are
        lines.filter(is_wait)
        .group_by(pl.col("time").dt.truncate("1d"), *FILTERS, waited)
        .agg(pl.col("sign").sum())
        .filter(pl.col("sign") > 0)
        .with_columns(sign=pl.int_ranges("sign"))
        .explode("sign")
    )
    return _grouped(each, query, measures)


def answers(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    questions = _standing(ledgers, "raised").select(*QUESTION, question="text")
    return (
        _answered(ledgers, query)
        .join(questions, on=QUESTION, how="left")
        .sort("time", *QUESTION)
        .select(
            "time",
            "id",
            "kind",
            "question",
            pl.col("text").alias("answer"),
            "verdict",
            (pl.col("line") == "one_sided").alias("one_sided"),
            "waited_seconds",
            "tool",
            "command",
            pl.col("files").fill_null([]),
            "engineer",
            "repo",
            "node",
            "session",
        )
    )


def open_escalations(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    closed = _asked(_standing(ledgers, *CLOSINGS), Query(as_of=query.as_of))
    # A late record may correct a question that was closed and pruned, and that opens nothing.
    raised = ledgers.whole("queen_lines").filter(line="raised").group_by(QUESTION)
    unpruned = raised.agg(pl.col("sign").sum()).filter(pl.col("sign") > 0)
    return (
        _asked(_standing(ledgers, "raised"), query)
        .join(closed, on=QUESTION, how="anti")
        .join(unpruned, on=QUESTION, how="semi")
        .sort("time", *QUESTION)
        .select("time", "engineer", "repo", "kind", pl.col("text").alias("question"), *QUESTION)
    )


def misses(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    return (
        _asked(_standing(ledgers, "missed"), query)
        .sort("time", *QUESTION)
        .select("time", "engineer", "repo", "kind", "text", *QUESTION)
        .rename({"kind": "cause", "text": "correction"})
    )


def rework(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    asked = (pl.col("line") == "rework_asked").alias("asked")
    return (
        _asked(_standing(ledgers, "rework", "rework_asked"), query)
        .sort("time", *QUESTION)
        .select("time", "engineer", "repo", "kind", "text", "files", asked, *QUESTION)
        .rename({"kind": "cause", "text": "correction"})
    )


def no_answers(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    words = pl.col("text").str.to_lowercase().str.extract_all(r"[\p{L}\p{N}]+").list.join(" ")
    return (
        _asked(_standing(ledgers, "no"), query)
        .group_by(answer=words)
        .agg(times=pl.len(), engineers=pl.col("engineer").drop_nulls().n_unique())
        .sort("times", "answer", descending=[True, False])
    )


def _answered(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    """The closings that are not dismissals, each with its verdict if the log has one."""
    verdict = pl.col("line").replace_strict(VERDICT_OF_LINE, default=pl.col("verdict"))
    return _asked(_standing(ledgers, *_ANSWERED).with_columns(verdict=verdict), query)


def _standing(ledgers: Ledgers, *lines: str) -> pl.LazyFrame:
    """The lines of these sorts that no later line has taken back."""
    return (
        ledgers.whole("queen_lines")
        .filter(pl.col("line").is_in(lines), pl.col("id").is_not_null())  # no total has one
        .group_by(name for name in QueenLine.__struct_fields__ if name != "sign")
        .agg(pl.col("sign").sum())
        .filter(pl.col("sign") > 0)
    )


def _asked(lines: pl.LazyFrame, query: Query) -> pl.LazyFrame:
    lines = query.in_period(query.matching(lines))
    return lines if query.as_of is None else lines.filter(pl.col("time") <= query.as_of)


def _grouped(lines: pl.LazyFrame, query: Query, measures: dict[str, pl.Expr]) -> pl.LazyFrame:
    if not query.by:
        return lines.select(**measures)
    return lines.group_by(query.groups(_GROUPS)).agg(**measures).sort(query.by)


def _names(ledgers: Ledgers) -> pl.LazyFrame:
    return ledgers.whole("queen_lines")


RESULTS = (
    Result(
        "yield",
        "One row for the team, or per group: noes, rubber stamps, misses, the share of noes with "
        "its 95% interval, the reward, the answers that earn nothing, and rework.",
        team_yield,
        FILTERS,
        ("by", *_PERIOD, "alpha", "beta"),
        _names,
    ),
    Result(
        "waits",
        "One row for the team, or per group: the median, 90th percentile and total of the time to "
        "answer.",
        waits,
        FILTERS,
        ("by", *_PERIOD),
        _names,
    ),
    Result(
        "answers",
        "One row per question that was answered, or whose log is one-sided: the words and the "
        "verdict.",
        answers,
        (*FILTERS, "verdict"),
        _PERIOD,
        lambda ledgers: _answered(ledgers, Query()),
    ),
    Result(
        "open-escalations",
        "One row per escalation that is neither answered nor dismissed, the oldest first.",
        open_escalations,
        FILTERS,
        _PERIOD,
        _names,
    ),
    Result(
        "misses",
        "One row per missed escalation: its cause (a veto or a regret) and the correction.",
        misses,
        _VETO_FILTERS,
        _PERIOD,
        _names,
    ),
    Result(
        "rework",
        "One row per fix of merged work that names its files, and whether the session had asked "
        "about any of them.",
        rework,
        _VETO_FILTERS,
        _PERIOD,
        _names,
    ),
    Result(
        "no-answers",
        "One row per wording that counted as a no, the commonest first.",
        no_answers,
        FILTERS,
        _PERIOD,
        _names,
    ),
)
