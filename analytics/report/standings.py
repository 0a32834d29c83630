"""Which places are better or worse than the rest, by their overall track records."""

import polars as pl

from beliefwax.analytics.results import student, track_record
from beliefwax.analytics.results.opinion import dimensions_of
from beliefwax.analytics.results.pulls import ALL_PLACES
from beliefwax.schemas.rules import Rules

FEWEST_EPISODES = 20
FEWEST_AGENTS = 3
_FALSE_ALARMS = 0.01  # the odds of any, over all places
MEDIAN = pl.col("mean").filter("is_judged").median()
_ROUNDING = 1e-9


def standings(record: pl.DataFrame, sums: pl.LazyFrame, rules: Rules) -> pl.DataFrame:
    """From `track_record.by_place` and its sums: each overall record, the best first.

    `is_judged` says that the evidence is enough, and `side` is then 1 for better, -1 for worse or
    0. `rest` is the other places' mean, and `lead.NAME` the place's weighted lead in a dimension.
    """
    weights, dimensions = rules.weights(), dimensions_of(rules)
    every = track_record.estimates(sums, rules, dimensions, pl.lit(ALL_PLACES))
    both = record.lazy().join(every, on="dimension", suffix="_all").collect()
    others = pl.col("episodes_all") - pl.col("episodes")
    # Dimension by dimension, so that a place which lacks one is compared on the others.
    lead = (pl.col("mean") - pl.col("mean_all")) * pl.col("episodes_all") / others
    leads = (
        both.filter(others > 0)
        .group_by("place")
        .agg(
            (lead.filter(pl.col("dimension") == name).sum() * weight).alias(f"lead.{name}")
            for name, weight in weights.items()
        )
        .with_columns(lead=pl.sum_horizontal(pl.exclude("place")))
    )
    rows = (
        both.filter(dimension="overall")
        .join(leads, on="place", how="left")
        .with_columns(
            rest=pl.col("mean") - pl.col("lead"),
            is_judged=(pl.min_horizontal("episodes", others) >= FEWEST_EPISODES)
            & (pl.col("agents") >= FEWEST_AGENTS),
        )
    )
    return rows.with_columns(side=_side(max(1, int(rows["is_judged"].sum())))).sort(
        -pl.col("mean").round(12), "place"
    )


def _side(judged: int) -> pl.Expr:
    """A t-test against the rest, with Bonferroni's correction.

    A few episodes may lack the rare bad ones, so a place's episodes are taken to vary at least as
    much as all do. And since one terrible place would make all the others better than the rest, a
    place's interval must also clear the median place.
    """
    episodes, lead = pl.col("episodes"), pl.col("lead")
    own = pl.max_horizontal("variance", pl.col("episode_variance_all") / episodes)
    rest = pl.col("variance_all") * pl.col("episodes_all") / (pl.col("episodes_all") - episodes)
    freedom = pl.min_horizontal("freedom", "freedom_all")
    margin = student.critical(_FALSE_ALARMS / judged, freedom) * (own + rest).sqrt() + _ROUNDING
    return (
        pl.when(pl.col("is_judged") & (lead > margin) & (pl.col("low") > MEDIAN))
        .then(1)
        .when(pl.col("is_judged") & (lead < -margin) & (pl.col("high") < MEDIAN))
        .then(-1)
        .otherwise(0)
    )
