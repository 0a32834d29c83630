"""Coding agents' tool calls: how often they fail, why, and how long they take."""

import msgspec
import polars as pl

from beliefwax.analytics.ledgers import Aggregate, Ledgers
from beliefwax.analytics.query import Query, Result
from beliefwax.analytics.results.queen import PERIODS
from beliefwax.analytics.results.tool_errors import signature, telling_line
from beliefwax.analytics.results.wilson import wilson

_FILTERS = ("tool", "command", "file", "session", "repo", "engineer")
_GROUPS = {name: pl.col(name) for name in _FILTERS} | PERIODS
FAILED = pl.col("outcome") == "failed"
KINDS_OF_CALL = (
    "tool",
    "command",
    "file",
    "files",
    "session",
    "repo",
    "engineer",
    "outcome",
    "error",
)
"""With the day, what tells the totals of pruned calls apart."""
ONE = pl.lit(1, pl.Int64)
SECONDS = pl.when(pl.col("seconds").count() > 0).then(pl.col("seconds").sum())


class _Details(msgspec.Struct, gc=False):
    """What the importers put in a call's episode. Without `tool`, an episode is no call."""

    tool: str | None = None
    source: str | None = None
    repo: str | None = None
    engineer: str | None = None
    outcome: str | None = None
    command: str | None = None
    command_line: str | None = None
    file: str | None = None
    error: str | None = None
    files: list[str] | None = None
    seconds: float | None = None
    rule_saved: bool | None = None


_DETAILS = pl.Schema(
    dict.fromkeys(_Details.__struct_fields__, pl.String())
    | {"files": pl.List(pl.String), "seconds": pl.Float64(), "rule_saved": pl.Boolean()}
)
_DECODED_AT_ONCE = 10_000  # as Python objects they take several times their size
_DECODER = msgspec.json.Decoder(_Details)


def _read(details: str) -> _Details:
    try:
        return _DECODER.decode(details)
    except msgspec.ValidationError:
        return _Details(tool="(unreadable details)")


def _decoded(texts: pl.Series) -> pl.Series:
    """Details are free-form, and Polars' own decoder would fail the query on one odd value."""
    frames = [_DETAILS.to_frame()]
    for start in range(0, len(texts), _DECODED_AT_ONCE):
        rows = [_read(text) for text in texts.slice(start, _DECODED_AT_ONCE).to_list()]
        columns = {name: [getattr(row, name) for row in rows] for name in _DETAILS}
        frames.append(pl.DataFrame(columns, _DETAILS))
    return pl.concat(frames).to_struct()


def _from_episodes(episodes: pl.LazyFrame) -> pl.LazyFrame:
    is_call = pl.col("tags").list.first().str.starts_with("tool_")
    details = pl.col("details").map_batches(_decoded, pl.Struct(_DETAILS), is_elementwise=True)
    return (
        episodes.filter(is_call, pl.col("details").is_not_null(), pl.col("ended") != "refused")
        .select("time", "tick", details, id="episode_id", session="owner_agent_id")
        .unnest("details")
        .drop_nulls("tool")
        .with_columns(
            error=telling_line(pl.when(FAILED).then("error"), pl.col("command").is_not_null()),
            files=pl.coalesce("files", pl.concat_list("file").list.drop_nulls()),
        )
    )


def _latest(rows: pl.LazyFrame) -> pl.LazyFrame:
    """A call may be sent twice, or again with a greater tick once its end is known."""
    if "details" in rows.collect_schema():
        rows = _from_episodes(rows)
    return rows.sort(
        "tick", "time", "session", descending=[True, False, False], nulls_last=True
    ).unique("id", keep="first")


CALLS = Aggregate("tool-calls", "events_episodes", _latest)


def _counted(ledgers: Ledgers) -> pl.LazyFrame:
    """Every call and every total of pruned ones, with the count in `calls`."""
    calls = ledgers.present(CALLS).with_columns(calls=ONE)
    totals = ledgers.summary(CALLS.ledger)
    return calls if totals is None else pl.concat([calls, totals], how="diagonal")


def tools(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    by = query.by or ("tool",)
    calls = query.in_period(_counted(ledgers))
    if "file" in by:
        calls = _per_file(calls)
    elif files := query.where.get("file"):
        touched = pl.col("files").list.set_intersection(list(files))
        calls = calls.with_columns(file=touched.list.first())
    calls = query.matching(calls).with_columns(Query(by=by).groups(_GROUPS))
    calls = calls.drop_nulls([name for name in by if name in ("command", "file")] or "tool")
    counts = calls.group_by(by).agg(
        calls=pl.col("calls").sum(),
        failures=pl.col("calls").filter(FAILED).sum(),
        rejected=pl.col("calls").filter(pl.col("outcome") == "rejected").sum(),
        seconds=SECONDS,
    )
    low, high = wilson(pl.col("failures"), pl.col("calls"))
    return (
        counts.join(_commonest_error(calls, by), by, how="left", nulls_equal=True)
        .sort("failures", "calls", *by, descending=[True, True, *[False] * len(by)])
        .select(
            *by,
            "calls",
            "failures",
            rate=pl.col("failures") / pl.col("calls"),
            rate_low=low,
            rate_high=high,
            rejected="rejected",
            seconds="seconds",
            commonest_error="error",
        )
    )


def _per_file(calls: pl.LazyFrame) -> pl.LazyFrame:
    return calls.with_columns(file=pl.col("files").list.unique()).explode(
        "file", empty_as_null=True
    )


def _commonest_error(calls: pl.LazyFrame, by: tuple[str, ...]) -> pl.LazyFrame:
    """Of the commonest sort of error in each group, its commonest wording."""
    return (
        calls.drop_nulls("error")
        .group_by(*by, "error")
        .agg(len=pl.col("calls").sum())
        .with_columns(alike=pl.col("len").sum().over(*by, signature(pl.col("error"))))
        .sort("alike", "len", "error", descending=[True, True, False])
        .unique(by, keep="first")
        .select(*by, "error")
    )


RESULTS = (
    Result(
        "tools",
        "One row per tool, or per group: coding agents' calls, the failures, their rate with its "
        "95% interval, the time spent and the commonest error. By command or file, it covers only "
        "the calls that have one.",
        tools,
        _FILTERS,
        ("by", "since", "until"),
        lambda ledgers: _per_file(_counted(ledgers)),
    ),
)
