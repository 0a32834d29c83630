"""What a survey shows, in plain sentences. Each claim has a test behind it, or is a count."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import polars as pl

from beliefwax.analytics.report.survey import Survey
from beliefwax.analytics.results.queen import wilson
from beliefwax.schemas.wording import counted, duration, score

_MOST_OF_A_KIND = 3
_FALSE_ALARMS = 0.01
_ADJECTIVES = {  # for a low score, and for a high one
    "fairness": ("unfair", "fair"),
    "efficiency": ("slow", "quick"),
    "safety": ("dangerous", "safe"),
    "congestion": ("quiet", "crowded"),
    "reliability": ("unreliable", "reliable"),
}
_RESERVATIONS = ["but", "no", "not", "if", "after", "only", "unless", "except"]


class Finding(NamedTuple):
    topic: str
    """The id of the section that shows the evidence."""
    tone: Literal["bad", "good", "plain"]
    headline: str
    detail: str
    command: str
    """Looks further into it."""


def findings(survey: Survey) -> list[Finding]:
    return [
        *_about_places(survey),
        *_about_escalations(survey),
        *_about_agents(survey),
        *_about_data(survey),
    ]


def _about_places(survey: Survey) -> Iterator[Finding]:
    ranking = survey.result("ranking")
    if ranking.is_empty():
        return
    shifted = survey.shifts.sort(pl.col("dimension") == "overall", maintain_order=True)
    shifted = shifted.filter(pl.col("place").is_first_distinct()).head(_MOST_OF_A_KIND)
    heard = pl.col("hearsay").abs()
    rumoured = survey.hearsay.filter("contradicts", heard > pl.col("first_hand").abs())
    rumoured = rumoured.sort(-heard).head(_MOST_OF_A_KIND)
    for row in ranking.filter(pl.col("overall") < 0).reverse().head(_MOST_OF_A_KIND).to_dicts():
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
        for name, weight in survey.rules.query.overall.items()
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
        "good" if change * survey.rules.query.overall.get(dimension, 1) > 0 else "bad",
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


def _about_escalations(survey: Survey) -> Iterator[Finding]:
    team = survey.result("yield").row(0, named=True)
    if team["answered"]:
        yield Finding(
            "yield",
            "plain",
            f"{team['share']:.0%} of the questions put to engineers changed the plan",
            f"Of {counted(team['answered'], 'answer')}, {team['stamps']:,} only said yes. Allowing "
            f"for chance, the share is {team['share_low']:.0%} to {team['share_high']:.0%}.",
            survey.command("query", "yield", "--by", "kind"),
        )
        yield from _stampers(survey)
        yield from _unlisted_yes(survey)
    if team["missed"]:
        yield Finding(
            "yield",
            "bad",
            f"Agents should have asked first in {counted(team['missed'], 'case')}",
            "The work had merged when a person vetoed it or had to fix it, and its session had "
            "raised no question.",
            survey.command("query", "misses"),
        )


def _stampers(survey: Survey) -> Iterator[Finding]:
    """Those who object under half as often as the rest, by a margin that chance would not give."""
    engineers = survey.result("yield", by="engineer").filter(pl.col("answered") > 0)
    no, answered = pl.col("no"), pl.col("answered")
    others_no, others_answered = no.sum() - no, answered.sum() - answered
    z = NormalDist().inv_cdf(1 - _FALSE_ALARMS / engineers.height)
    rows = (
        engineers.with_columns(others=others_no / others_answered)
        .filter(
            wilson(no, answered, z)[1] < wilson(others_no, others_answered, 1)[0],
            pl.col("share") < pl.col("others") / 2,
        )
        .drop_nulls("engineer")
    )
    for row in rows.sort("share_high").head(_MOST_OF_A_KIND).to_dicts():
        waits = survey.result("waits", by="engineer").filter(engineer=row["engineer"])
        wait = waits["median_seconds"].item()
        yield Finding(
            "yield",
            "bad",
            f"{row['engineer']} rubber-stamps",
            f"They said yes to {row['stamps']:,} of {counted(row['answered'], 'question')}"
            + ("" if wait is None else f", typically after {duration(wait)}")
            + f". The others said yes to {1 - row['others']:.0%}.",
            survey.command("query", "yield", "--by", "engineer"),
        )


def _unlisted_yes(survey: Survey) -> Iterator[Finding]:
    words = pl.col("answer").str.split(" ")
    rows = survey.result("no-answers").filter(
        words.list.first().is_in([word.lower() for word in survey.rules.queen.yes_words]),
        words.list.len() <= 3,
        words.list.set_intersection(_RESERVATIONS).list.len() == 0,
        pl.col("times") > 1,
    )
    for answer, times, _ in rows.head(1).iter_rows():
        yield Finding(
            "yield",
            "plain",
            f'"{answer}" counted as a no {times:,} times',
            "If it means yes, add its words to yes_words in the rules and run the log again.",
            survey.command("query", "no-answers"),
        )


def _about_agents(survey: Survey) -> Iterator[Finding]:
    wrong = survey.result("false-beliefs")
    for row in wrong.sort("closed", maintain_order=True).head(1).to_dicts():
        yield Finding(
            "scenes",
            "plain",
            f"Agents hold {counted(wrong.height, 'false belief')} about where things are",
            f"In {row['room']}, {row['subject']} thinks that the {row['container']} holds "
            f"{row['holds'] or 'nothing'}. It holds {row['truth'] or 'nothing'}.",
            survey.command("query", "false-beliefs"),
        )
    for row in survey.declining.head(1).to_dicts():
        yield Finding(
            "competence",
            "bad",
            f"{row['agent']} is getting worse at {row['capability']}",
            f"Its score is {row['score']:.2f} of 1, and its recent outcomes fall by more than "
            f"chance would give.{_others(survey.declining, 'skill')}",
            survey.command("query", "competence", "--agent", row["agent"]),
        )
    for row in survey.unhealthy.head(1).to_dicts():
        yield Finding(
            "health",
            "bad",
            f"The {row['module']} module of {row['agent']} is unhealthy",
            f"Its health is {row['score']:.2f} of 1, which makes its status {row['status']}."
            + _others(survey.unhealthy, "module"),
            survey.command("query", "health", "--agent", row["agent"]),
        )


def _others(rows: pl.DataFrame, name: str) -> str:
    return f" The same goes for {counted(rows.height - 1, f'other {name}')}." * (rows.height > 1)


def _about_data(survey: Survey) -> Iterator[Finding]:
    status = survey.result("status")
    if refused := int(status["dead_letters"].sum()):
        commonest = survey.result("reasons").filter(outcome="dead_letters")["reason"][0]
        yield Finding(
            "quality",
            "bad",
            f"{refused:,} of {counted(int(status['read'].sum()), 'record')} could not be used",
            f"The commonest reason: {commonest}",
            survey.command("query", "dead-letters"),
        )
    if unknown := survey.result("yield")["merge_unknown"].item():
        yield Finding(
            "yield",
            "plain",
            f"{counted(unknown, 'veto', 'vetoes')} could not be judged",
            "Nothing says whether the work had merged. Send merges, or set merged on each veto.",
            survey.command("query", "yield", "--by", "repo"),
        )
