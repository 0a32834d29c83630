"""How far agents agree about places, and how much of that they only heard."""

from collections.abc import Iterator

import polars as pl

from beliefwax.analytics.report import charts
from beliefwax.analytics.report.parts import MOST_OF_A_KIND, Finding, Panel, Section, label, listed
from beliefwax.analytics.report.survey import Survey, ends_and
from beliefwax.schemas.wording import counted, score


def findings(survey: Survey) -> Iterator[Finding]:
    yield from _rumours(survey)
    yield from _split(survey)


def _rumours(survey: Survey) -> Iterator[Finding]:
    rows = survey.rumoured.to_dicts()
    for row in rows[:MOST_OF_A_KIND]:
        others = [
            each["place"] for each in rows[MOST_OF_A_KIND:] if row is rows[MOST_OF_A_KIND - 1]
        ]
        repute = "good" if row["hearsay"] > 0 else "bad"
        yield Finding(
            "hearsay",
            "plain",
            f"The {repute} name of {label(row['place'])} is hearsay",
            f"What agents met there themselves adds {score(row['first_hand'])} to its overall "
            f"score. What they were told adds {score(row['hearsay'])}.{_likewise(others)}",
            survey.command("query", "hearsay", "--place", row["place"]),
            places=(row["place"], *others[:MOST_OF_A_KIND]),
        )


def _split(survey: Survey) -> Iterator[Finding]:
    """Scores that scatter closely around zero are indifference, so the gap must be wide too."""
    opinion = survey.result("places", dimension="overall")
    gap = pl.col("p75") - pl.col("p25")
    rows = opinion.filter(
        pl.col("polarisation") > 0.5,
        pl.col("agents") >= 10,
        gap > 1.6 * pl.col("std"),  # two camps; one bell curve gives 1.35
        gap > pl.col("mean").abs().max(),
    ).sort(-gap, "place")
    for row in rows.head(1).to_dicts():
        yield Finding(
            "spread",
            "plain",
            f"Opinion on {label(row['place'])} is split",
            f"A quarter of its {counted(row['agents'], 'agent')} rate it {score(row['p25'])} or "
            f"lower, and a quarter {score(row['p75'])} or higher."
            + _likewise(rows["place"][1:].to_list()),
            survey.command("query", "places", "--place", row["place"]),
            places=tuple(rows["place"][: 1 + MOST_OF_A_KIND]),
        )


def _likewise(places: list[str]) -> str:
    return f" The same goes for {listed(places)}." if places else ""


def sections(survey: Survey) -> Iterator[Section]:
    ranking = survey.result("ranking")
    if ranking.is_empty():
        return
    shown, note = ends_and(ranking, [place for each in findings(survey) for place in each.places])

    def in_rank_order(rows: pl.DataFrame) -> pl.DataFrame:
        return shown.select("place").join(rows, on="place", maintain_order="left")

    opinion = in_rank_order(survey.result("places"))
    weights = survey.rules.weights()
    spread = Panel(
        "How far agents agree",
        "A box holds the middle half of the agents, and its whiskers reach the middle 80%. The "
        f"line marks 0.{note}",
        {name: charts.boxes(opinion.filter(dimension=name), weights) for name in survey.dimensions},
    )
    yield Section("spread", "Spread of opinion", survey.command("query", "places"), [spread])
    if survey.hearsay["hearsay_episodes"].sum():
        sources = Panel(
            "What each overall score rests on",
            "First-hand is what agents lived through or saw. Hearsay is reports, rumours and "
            f"protocol.{note}",
            {"": charts.split_bars(in_rank_order(survey.hearsay))},
        )
        yield Section("hearsay", "Hearsay", survey.command("query", "hearsay"), [sources])
