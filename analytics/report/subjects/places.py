"""Which places are good or bad by their track records, and where agents believe otherwise."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from beliefwax.analytics.report import charts
from beliefwax.analytics.report.parts import MOST_OF_A_KIND, Finding, Panel, Section, label, listed
from beliefwax.analytics.report.standings import FEWEST_AGENTS, FEWEST_EPISODES, MEDIAN
from beliefwax.analytics.report.subjects.adjectives import adjective
from beliefwax.analytics.report.survey import Survey, ends_and
from beliefwax.schemas.wording import counted, score

Row = dict[str, Any]

_CARDS_A_SIDE = 2
_VERDICTS_SHOWN = 40
_FEWEST_RANKED = 4  # among fewer places, a difference in rank means little
_ENOUGH = (
    f"A verdict needs {FEWEST_EPISODES} episodes from {FEWEST_AGENTS} agents at the place, and "
    f"{FEWEST_EPISODES} episodes elsewhere."
)


def findings(survey: Survey) -> Iterator[Finding]:
    standings = survey.standings
    if standings.is_empty():
        return
    yield from _verdicts(survey, standings.reverse(), -1)
    yield from _verdicts(survey, standings, 1)
    if not (standings["side"] != 0).any():
        yield _no_verdict(survey)
    if standings.height >= _FEWEST_RANKED:
        yield from _disagreements(survey)


def _verdicts(survey: Survey, extreme_first: pl.DataFrame, side: int) -> Iterator[Finding]:
    rows = extreme_first.filter(side=side).to_dicts()
    than, most = ("better", "best") if side > 0 else ("worse", "worst")
    for index, row in enumerate(rows[:_CARDS_A_SIDE]):
        place = row["place"]
        is_most = place == extreme_first.filter("is_judged")["place"][0]
        verdict = f"has the {most} track record" if is_most else f"is {than} than the rest"
        detail = f"{_evidence(row)} At the other places the mean is {score(row['rest'])}."
        if is_most:
            detail += f" So it is {than} than the rest."
        if len(survey.rules.query.groups.get(place, ())) > 1:
            detail += " An episode about two places of this group counts twice."
        if place in survey.rumoured["place"]:
            detail += " That counts what agents heard, which differs from what they met there."
        others = [each["place"] for each in rows[_CARDS_A_SIDE:] if index == _CARDS_A_SIDE - 1]
        if others:
            detail += f" Also {than} than the rest: {listed(others)}."
        yield Finding(
            "places",
            "good" if side > 0 else "bad",
            f"{label(place)} {verdict}{_reasons(survey, row)}",
            detail,
            survey.command("query", "track-record", "--place", place),
            places=(place, *others[:MOST_OF_A_KIND]),
        )


def _evidence(row: Row) -> str:
    return (
        f"Over {counted(row['episodes'], 'episode')} from {counted(row['agents'], 'agent')}, its "
        f"mean pull is {score(row['mean'])} (95%: {score(row['low'])} to {score(row['high'])})."
    )


def _reasons(survey: Survey, row: Row) -> str:
    """The one or two dimensions that make most of its lead, where there are several."""
    weights = survey.rules.weights()
    leads = {name: row[f"lead.{name}"] * row["side"] for name in weights}
    strongest = sorted(leads, key=leads.__getitem__, reverse=True)[:2]
    means = survey.record.filter(place=row["place"])
    words = []
    for name in strongest:
        if len(weights) > 1 and leads[name] > leads[strongest[0]] / 2:
            change = row["side"] * weights[name]
            word = adjective(name, means.filter(dimension=name)["mean"].item(), change)
            words.append(word or f"{'higher' if change > 0 else 'lower'} in {name}")
    return f": {' and '.join(words)}" if words else ""


def _no_verdict(survey: Survey) -> Finding:
    places, judged = survey.standings.height, int(survey.standings["is_judged"].sum())
    if places == 1:
        row = survey.standings.row(0, named=True)
        headline, detail = f"Only {label(row['place'])} has a track record", _evidence(row)
    elif judged:
        headline = "No place stands out"
        detail = (
            f"Of {places:,} places, {judged:,} {'has' if judged == 1 else 'have'} enough episodes "
            "to judge, and chance could give the differences in track record."
        )
    else:
        headline = "There is too little evidence to compare places"
        detail = _ENOUGH
    command, only = survey.command("query", "track-record"), survey.standings["place"]
    return Finding(
        "places", "plain", headline, detail, command, places=tuple(only if places == 1 else ())
    )


def _disagreements(survey: Survey) -> Iterator[Finding]:
    """A place has a verdict, and belief ranks it a quarter of the places away from its record."""
    places, side, rank = survey.standings.height, pl.col("side"), pl.col("rank")
    gap = (rank - pl.col("by_record")) * side
    visits = pl.col("episodes") / pl.col("agents")
    rows = (
        survey.standings.with_columns(
            by_record=pl.int_range(1, places + 1),
            usual=pl.col("episodes").sum() / pl.col("agents").sum(),
        )
        # More visits would take the belief towards the record.
        .with_columns(is_rare=(visits < pl.col("usual") / 2) & (pl.col("mean") * side > 0))
        .sort(-gap, "place")
    )
    differing = rows.filter(gap >= max(2, places / 4))
    known = differing.filter(~pl.col("is_rare"))
    # A place may also lead or close the ranking on next to nothing.
    unproven = rows.filter(~pl.col("is_judged"), pl.col("is_judged").any(), rank.is_in([1, places]))
    for word, alike in (
        ("overrated", known.filter(side < 0)),
        ("underrated", known.filter(side > 0)),
        ("little known", pl.concat([differing.filter("is_rare"), unproven])),
    ):
        if alike.height:
            yield _disagreement(survey, word, alike.row(0, named=True), alike["place"].to_list())


def _disagreement(survey: Survey, word: str, row: Row, places: list[str]) -> Finding:
    detail = f"Agents' beliefs rank it {row['rank']:,} of {survey.standings.height:,}, but "
    if row["side"]:
        detail += (
            f"its track record ranks {row['by_record']:,}. {_evidence(row)} Beliefs grow with "
            f"visits: its agents have had {row['episodes'] / row['agents']:,.1f} each, against "
            f"{row['usual']:,.1f} on average."
        )
    else:
        detail += f"there is too little to judge it by. {_evidence(row)}"
    if places[1:]:
        detail += f" Also {word}: {listed(places[1:])}."
    return Finding(
        "places",
        "plain",
        f"{label(row['place'])} is {word}",
        detail,
        survey.command("query", "track-record", "--place", row["place"]),
        places=tuple(places[: 1 + MOST_OF_A_KIND]),
    )


def sections(survey: Survey) -> Iterator[Section]:
    ranking = survey.result("ranking")
    if ranking.is_empty():
        return
    named = [place for finding in findings(survey) for place in finding.places]
    shown, note = ends_and(ranking, named)
    heat = beliefs_panel(survey, shown, note)
    panels = [_records(survey, named), heat] if survey.standings.height else [heat]
    yield Section("places", "Places", survey.command("query", "track-record"), panels)


def beliefs_panel(survey: Survey, shown: pl.DataFrame, note: str = "") -> Panel:
    """Of some rows of the ranking."""
    rows = shown.select("place", *survey.dimensions, "rank")
    scores = survey.result("ranking").select(survey.dimensions)
    return Panel(
        "The mean belief about each place, the best first",
        "Beliefs start at 0 and grow with visits. Colour is relative to each column's extreme, "
        f"and red is the bad end.{note}",
        {"": charts.heat_map(rows, scores, survey.rules.weights())},
    )


def _records(survey: Survey, named: list[str]) -> Panel:
    standings = survey.standings
    clearest = standings.filter(pl.col("side") != 0).sort(-pl.col("lead").abs(), "place")
    named = [*named, *clearest["place"].head(_VERDICTS_SHOWN)]
    shown, note = ends_and(standings, named)
    judged = standings.filter(pl.col("is_judged") | pl.col("place").is_in(named))
    if unjudged := int((~standings["is_judged"]).sum()):
        few = counted(unjudged, "place has", "places have")
        if note and unjudged < standings.height:  # else the ends would be mostly chance
            shown, note = ends_and(judged, named)
            few = f"{few} too few, and are left out unless a finding names them"
        else:
            few = f"{few} too few"
        note += f" {_ENOUGH} {few}."
    if survey.timeline.bins.is_empty():
        note += " No episode has a tick or a time, so there are no trends to show."
    return records_panel(standings, shown, note)


def records_panel(standings: pl.DataFrame, shown: pl.DataFrame, note: str = "") -> Panel:
    """Of some of the standings."""
    median = standings.select(MEDIAN.fill_null(pl.col("mean").median())).item()
    return Panel(
        "The track record of each place, the best first",
        "An episode's pull is the value towards which it moves a score. This is the mean overall "
        f"pull, and the line marks the median place, at {score(median)}.{note}",
        {"": charts.records(shown, median)},
    )
