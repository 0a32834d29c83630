"""The team's yield: whether escalations were worth a person's time."""

import polars as pl

from beliefwax.analytics.ledgers import Ledgers
from beliefwax.analytics.query import Query, Result, unknown

_GROUPS = {
    "day": pl.col("time").dt.date(),
    "week": pl.col("time").dt.truncate("1w").dt.date(),
    **{name: pl.col(name) for name in ("engineer", "repo", "kind", "node")},
}


def team_yield(ledgers: Ledgers, query: Query) -> pl.LazyFrame:
    for name in set(query.by) - _GROUPS.keys():
        raise unknown("grouping", name, _GROUPS)
    lines = query.in_period(query.matching(ledgers.scan("queen_lines")))
    if query.as_of is not None:
        lines = lines.filter(pl.col("time") <= query.as_of)
    counted = {"no": "no", "stamps": "stamp", "missed": "missed", "merge_unknown": "merge_unknown"}
    sums = [
        pl.col("sign").filter(pl.col("line") == line).sum().alias(name)
        for name, line in counted.items()
    ]
    if query.by:
        totals = lines.group_by(_GROUPS[name].alias(name) for name in query.by).agg(sums)
        totals = totals.filter(pl.any_horizontal(pl.col(*counted) != 0)).sort(query.by)
    else:
        totals = lines.select(sums)
    no, stamps, rules = pl.col("no"), pl.col("stamps"), ledgers.rules.query
    return totals.with_columns(
        answered=no + stamps,
        share=pl.when(no + stamps > 0).then(no / (no + stamps)),
        reward=no - rules.alpha * stamps - rules.beta * pl.col("missed"),
    )


RESULTS = (
    Result(
        "yield",
        "One row for the team, or per group: noes, rubber stamps, misses and the reward.",
        team_yield,
        ("engineer", "repo", "kind", "node"),
        ("by", "since", "until", "as_of"),
    ),
)
