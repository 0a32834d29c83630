"""The summaries that are totals: of the queen's lines, of tool calls and of progress."""

from datetime import datetime

import polars as pl

from beliefwax.analytics.results import quality, queen, tools
from beliefwax.analytics.summary import Summary

_DAY = pl.col("time").dt.truncate("1d")
_EXACT_WAITS = 200  # in one group and day; beyond that, those alike to two digits are merged
_RUNS_APART = 16  # the summary of a run reads its own, and it may have had restarts
_REASONS = 1000


def queen_summary(before: datetime) -> Summary:
    """A total has no `id`, and its count in `sign`. An open question keeps its lines."""
    line, sign, waited = pl.col("line"), pl.col("sign"), pl.col("waited_seconds")
    group = ("time", "line", *queen.FILTERS)

    def reduce(lines: pl.LazyFrame) -> pl.LazyFrame:
        opens = sign * (line == "raised") - sign * line.is_in(queen.CLOSINGS)
        is_asked = (line == "raised") | line.is_in(queen.CLOSINGS)
        is_open = is_asked & (opens.sum().over(queen.QUESTION) != 0)
        stays = pl.col("id").is_not_null() & (is_open | (pl.col("time") >= before))
        totals = (
            lines.filter(~stays)
            .with_columns(_DAY, pl.when(line != "dismissed").then(waited))
            .group_by(*group, waited)
            .agg(sign.sum())
            .filter(sign != 0)
        )
        return pl.concat([lines.filter(stays), totals], how="diagonal")

    def finish(lines: pl.LazyFrame) -> pl.LazyFrame:
        is_total = pl.col("id").is_null() & (sign > 0)
        is_dense = pl.len().over(group) > _EXACT_WAITS
        totals = (
            lines.filter(is_total)
            .with_columns(_alike=pl.when(is_dense).then(waited.round_sig_figs(2)).otherwise(waited))
            .group_by(*group, "_alike")
            .agg(
                sign.sum(),
                pl.when(pl.len() > 1)
                .then((waited * sign).sum() / sign.sum())
                .otherwise(waited.first()),
            )
            .drop("_alike")
        )
        return pl.concat([lines.filter(~is_total), totals], how="diagonal")

    return Summary("queen_lines", reduce, ("node", "session"), finish=finish)


def call_summary() -> Summary:
    """A total has no `id`."""

    def start(events: pl.LazyFrame) -> pl.LazyFrame:
        calls = tools.CALLS.reduce(events.filter(pl.col("ended") != "duplicate"))
        return calls.select("id", "tick", "time", *tools.KINDS_OF_CALL, "seconds", calls=tools.ONE)

    def reduce(rows: pl.LazyFrame) -> pl.LazyFrame:
        is_total = pl.col("id").is_null()
        return pl.concat([rows.filter(is_total), tools.CALLS.reduce(rows.filter(~is_total))])

    def finish(rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.group_by(_DAY, *tools.KINDS_OF_CALL).agg(pl.col("calls").sum(), tools.SECONDS)

    return Summary(tools.CALLS.ledger, reduce, (), start, finish)


def _progress(rows: pl.LazyFrame) -> pl.LazyFrame:
    run, reason = pl.col("run"), pl.col("reason")
    totals = quality.PROGRESS.reduce(rows.with_columns(run.clip(run.max() - _RUNS_APART)))
    commonest = totals.drop_nulls("reason").group_by("reason").agg(pl.sum("records"))
    kept = commonest.top_k(_REASONS, by="records").collect()["reason"].implode()
    is_rare = reason.is_not_null() & ~reason.is_in(kept)
    lumped = pl.when(is_rare).then(pl.lit("other reasons")).otherwise(reason)
    return quality.PROGRESS.reduce(totals.with_columns(reason=lumped))


def progress_summary() -> Summary:
    return Summary(quality.PROGRESS.ledger, _progress)
