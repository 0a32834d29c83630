"""What the report says of places."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from beliefwax.analytics.report import charts
from beliefwax.analytics.report.parts import MOST_OF_A_KIND, Finding, Panel, Section
from beliefwax.analytics.report.survey import Survey
from beliefwax.schemas.wording import counted, score

_ADJECTIVES = {  # for a low score, and for a high one
    "fairness": ("unfair", "fair"),
    "efficiency": ("slow", "quick"),
    "safety": ("dangerous", "safe"),
    "congestion": ("quiet", "crowded"),
    "reliability": ("unreliable", "reliable"),
}


def findings(survey: Survey) -> Iterator[Finding]:
    ranking = survey.result("ranking")
    if ranking.is_empty():
        return
    shifted = survey.shifts.sort(pl.col("dimension") == "overall", maintain_order=True)
    shifted = shifted.filter(pl.col("place").is_first_distinct()).head(MOST_OF_A_KIND)
    heard = pl.col("hearsay").abs()
    rumoured = survey.hearsay.filter("contradicts", heard > pl.col("first_hand").abs())
    rumoured = rumoured.sort(-heard).head(MOST_OF_A_KIND)
    for row in ranking.filter(pl.col("overall") < 0).reverse().head(MOST_OF_A_KIND).to_dicts():
        if row["place"] not in (*shifted["place"], *rumoured["place"]):
            yield _reputation(survey, row)
    yield from (_shift(survey, row) for row in shifted.to_dicts())
    yield from (_rumour(survey, row) for row in rumoured.to_dicts())
    if ranking["overall"][0] > 0:
        yield _reputation(survey, ranking.row(0, named=True))
    yield from _split(survey)


def _reputation(survey: Survey, row: dict[str, Any]) -> Finding:
    place, is_good = row["place"], row["overall"] > 0
    pulls = {
        name: row[name] * weight * (1 if is_good else -1)
        for name, weight in survey.rules.weights().items()
    }
    strongest = sorted(pulls, key=pulls.__getitem__, reverse=True)
    reasons = [name for name in strongest[:2] if pulls[name] > pulls[strongest[0]] / 2]
    opinion = survey.result("places").filter(place=place, dimension="overall").row(0, named=True)
    places = survey.result("ranking").height
    rank = {1: "first", places: "last"}.get(row["rank"], f"number {row['rank']:,}")
    standing = f"{rank} of {places:,} places" if places > 1 else "the only place"
    critics = round(opinion["share_negative"] * row["agents"])
    sharing = row["agents"] - critics if is_good else critics
    return Finding(
        "places",
        "good" if is_good else "bad",
        f"Agents find {place} {' and '.join(_adjective(name, row[name]) for name in reasons)}",
        f"It is {standing}, at {score(row['overall'])} overall, and "
        f"in {'good' if is_good else 'bad'} standing with "
        f"{sharing:,} of {counted(row['agents'], 'agent')}.",
        survey.command("query", "ranking")
        if is_good
        else survey.command("explain", *survey.keenest_critic(place)),
    )


def _adjective(dimension: str, value: float) -> str:
    return _ADJECTIVES.get(dimension, (f"low in {dimension}", f"high in {dimension}"))[value > 0]


def _shift(survey: Survey, row: dict[str, Any]) -> Finding:
    place, dimension, change = row["place"], row["dimension"], row["change"]
    when = f"{row['time']:%Y-%m-%d %H:%M} UTC" if row["tick"] is None else f"tick {row['tick']:,}"
    if dimension in _ADJECTIVES and row["after"] * change > 0 and abs(change) > abs(row["before"]):
        happened = f"{place} turned {_adjective(dimension, change)}"
    else:
        happened = f"The {dimension} score of {place} began to {'rise' if change > 0 else 'fall'}"
    shifts = survey.shifts.filter(place=place, dimension=dimension).height
    return Finding(
        "trends",
        "good" if change * survey.rules.weights().get(dimension, 1) > 0 else "bad",
        f"{happened} around {when}",
        f"Until then an episode there pulled {dimension} towards {score(row['before'])} on "
        f"average; after that, towards {score(row['after'])}."
        + (f" This is the largest of its {shifts} shifts." if shifts > 1 else ""),
        survey.command("query", "shifts", "--place", place),
    )


def _rumour(survey: Survey, row: dict[str, Any]) -> Finding:
    return Finding(
        "hearsay",
        "plain",
        f"The {'good' if row['hearsay'] > 0 else 'bad'} name of {row['place']} is hearsay",
        f"What agents met there themselves adds {score(row['first_hand'])} to its overall score. "
        f"What they were told adds {score(row['hearsay'])}.",
        survey.command("query", "hearsay", "--place", row["place"]),
    )


def _split(survey: Survey) -> Iterator[Finding]:
    """Scores that scatter closely around zero are indifference, so the gap must be wide too."""
    opinion = survey.result("places").filter(dimension="overall")
    gap = pl.col("p75") - pl.col("p25")
    rows = opinion.filter(
        pl.col("polarisation") > 0.5,
        pl.col("agents") >= 10,
        gap > 1.6 * pl.col("std"),  # two camps; one bell curve gives 1.35
        gap > pl.col("mean").abs().max(),
    )
    for row in rows.sort(-gap).head(1).to_dicts():
        yield Finding(
            "spread",
            "plain",
            f"Opinion on {row['place']} is split",
            f"A quarter of its {counted(row['agents'], 'agent')} rate it {score(row['p25'])} or "
            f"lower, and a quarter {score(row['p75'])} or higher.",
            survey.command("query", "places", "--place", row["place"]),
        )


def sections(survey: Survey) -> Iterator[Section]:
    yield Section("places", "Places", survey.command("query", "ranking"), [*_places(survey)])
    yield Section("trends", "Trends", survey.command("query", "shifts"), [*_trends(survey)])
    yield Section(
        "spread", "Spread of opinion", survey.command("query", "places"), [*_spread(survey)]
    )
    yield Section("hearsay", "Hearsay", survey.command("query", "hearsay"), [*_hearsay(survey)])


def _dimensions(survey: Survey) -> list[str]:
    return ["overall", *survey.rules.places.dimensions]


def _in_rank_order(survey: Survey, rows: pl.DataFrame) -> pl.DataFrame:
    return survey.shown.select("place").join(rows, on="place", maintain_order="left")


def _sampled(survey: Survey) -> str:
    if survey.sample is None:
        return ""
    return f" From a random {len(survey.sample):,} of the {survey.agents:,} agents."


def _places(survey: Survey) -> Iterator[Panel]:
    if shown := survey.shown.height:
        places = survey.result("ranking").height
        yield Panel(
            "The mean belief about each place, the best first",
            "Scores run from -1 to 1, and real ones are small, so colour is relative to each "
            "column's extreme. Red is the bad end."
            + (f" These are the best and worst {shown} of {places:,}." if shown < places else ""),
            {"": charts.heat_map(survey.shown, survey.rules.weights(), _dimensions(survey))},
        )


def _trends(survey: Survey) -> Iterator[Panel]:
    trend, clock = survey.trend, survey.clock
    if trend is not None and clock is not None:
        drawn = survey.result("ranking").filter(pl.col("place").is_in(trend["place"].to_list()))
        order = drawn["place"].to_list()
        shifts = survey.shifts.filter(pl.col("place").is_in(order)).drop_nulls(clock)
        yield Panel(
            "Mean belief over time",
            "A belief settles only after some episodes, so an early slope is no news. A dotted "
            "line marks a lasting change in the episodes themselves." + _sampled(survey),
            {
                name: charts.trend_lines(
                    trend.filter(dimension=name),
                    order,
                    shifts.filter(dimension=name)[clock].to_list(),
                    clock,
                )
                for name in _dimensions(survey)
            },
        )


def _spread(survey: Survey) -> Iterator[Panel]:
    if survey.shown.height:
        opinion = _in_rank_order(survey, survey.result("places"))
        yield Panel(
            "How far agents agree",
            "A box holds the middle half of the agents, and its whiskers reach the middle 80%.",
            {name: charts.boxes(opinion.filter(dimension=name)) for name in _dimensions(survey)},
        )


def _hearsay(survey: Survey) -> Iterator[Panel]:
    shown = _in_rank_order(survey, survey.hearsay)
    if shown["hearsay_episodes"].sum():
        yield Panel(
            "What each overall score rests on",
            "First-hand is what agents lived through or saw. Hearsay is reports, rumours and "
            "protocol." + _sampled(survey),
            {"": charts.hearsay_bars(shown)},
        )
