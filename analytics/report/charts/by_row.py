"""Charts with one row for each name."""

from collections.abc import Iterable
from itertools import starmap
from typing import Any, Literal

import polars as pl

from beliefwax.analytics.report.charts.colours import BAD, GOOD, GREY, SLATE, WAX, shade
from beliefwax.analytics.report.parts import Cell, Mark, Panel, View, cell, tabulated
from beliefwax.schemas.wording import score


class _Axis:
    """Spans some values, and marks references among them."""

    def __init__(self, values: Iterable[float], *references: float) -> None:
        values = [*values, *references]
        self._least, self._span = min(values), max(values) - min(values)
        self._rules = [self.mark("rule", each, each, GREY) for each in references]

    def mark(
        self, kind: Literal["rule", "range", "box", "bar", "dot"], a: float, b: float, colour: str
    ) -> Mark:
        ends = ((each - self._least) / self._span if self._span else 0.5 for each in sorted((a, b)))
        start, end = (round(100 * each, 2) for each in ends)
        return Mark(kind, start, end, colour)

    def plot(self, *marks: Mark) -> Cell:
        return Cell("", "plot", marks=(*self._rules, *marks))

    def interval(self, value: float, low: float, high: float, colour: str) -> Cell:
        return self.plot(
            self.mark("range", low, high, colour), self.mark("dot", value, value, colour)
        )


def heat_map(rows: pl.DataFrame, scores: pl.DataFrame, weights: dict[str, float]) -> View:
    """A table in which the columns of `scores` are coloured, relative to their extremes there.

    Red is always the bad end.
    """
    extremes = scores.select(pl.all().abs().max()).row(0, named=True)

    def shaded(name: str, value: Any) -> Cell:
        if name not in extremes or value is None:
            return cell(value)
        goodness = value / (extremes[name] or 1) * (-1 if weights.get(name, 1) < 0 else 1)
        return Cell(score(value), "number", shade(goodness))

    cells = [list(starmap(shaded, row.items())) for row in rows.to_dicts()]
    return View(tabulated(rows.clear()).headings, cells)


def records(standings: pl.DataFrame, median: float) -> View:
    """Each place's track record. An interval too wide to judge by does not stretch the axis."""
    judged = standings.filter("is_judged")
    least, most = (
        (judged if judged.height else standings)
        .select(pl.col("low").min(), pl.col("high").max())
        .row(0)
    )
    axis = _Axis([least, most, *standings["mean"]], median)
    rows = []
    for row in standings.to_dicts():
        colour = {1: GOOD, -1: BAD, 0: GREY}[row["side"]]
        verdict = {1: "better", -1: "worse", 0: "" if row["is_judged"] else "too few"}[row["side"]]
        mean, low, high = row["mean"], row["low"], row["high"]
        rows.append(
            [
                cell(row["place"]),
                axis.interval(mean, max(low, min(least, mean)), min(high, max(most, mean)), colour),
                Cell(verdict, "bad" if row["side"] < 0 else "name"),
                *_numbers(score(mean), f"{score(low)} to {score(high)}"),
                *map(cell, (row["episodes"], row["agents"], row["rank"])),
            ]
        )
    numbers = _numbers("mean", "95% interval", "episodes", "agents", "rank in belief")
    return View([Cell("place"), Cell("", "plot"), Cell("verdict"), *numbers], rows)


def boxes(opinion: pl.DataFrame, weights: dict[str, float], name: str = "place") -> View:
    axis, rows = _Axis([*opinion["p10"], *opinion["p90"]], 0), []
    for row in opinion.to_dicts():
        colour = BAD if row["median"] * (weights.get(row["dimension"]) or 1) < 0 else GOOD
        plot = axis.plot(
            axis.mark("range", row["p10"], row["p90"], colour),
            axis.mark("box", row["p25"], row["p75"], colour),
            axis.mark("dot", row["median"], row["median"], colour),
        )
        spans = (f"{score(row[a])} to {score(row[b])}" for a, b in (("p25", "p75"), ("p10", "p90")))
        numbers = _numbers(score(row["median"]), *spans)
        rows.append([cell(row[name]), plot, *numbers, cell(row["agents"])])
    numbers = _numbers("median", "middle half", "middle 80%", "agents")
    return View([Cell(name), Cell("", "plot"), *numbers], rows)


def means(record: pl.DataFrame) -> View:
    """One place's track record in each dimension."""
    axis, rows = _Axis([*record["low"], *record["high"]], 0), []
    for name, mean, low, high in record.select("dimension", "mean", "low", "high").rows():
        numbers = _numbers(score(mean), f"{score(low)} to {score(high)}")
        rows.append([cell(name), axis.interval(mean, low, high, SLATE), *numbers])
    return View([Cell("dimension"), Cell("", "plot"), *_numbers("mean", "95% interval")], rows)


def split_bars(hearsay: pl.DataFrame, name: str = "place") -> View:
    """Parts of one sign are stacked, and parts of opposite signs face away from zero."""
    lived, heard = hearsay["first_hand"], hearsay["hearsay"]
    axis, rows = _Axis([*lived, *heard, *(lived + heard)], 0), []
    for place, own, told in zip(hearsay[name], lived, heard, strict=True):
        start = own if own * told > 0 else 0
        marks = axis.mark("bar", 0, own, SLATE), axis.mark("bar", start, start + told, WAX)
        rows.append([cell(place), axis.plot(*marks), *_numbers(score(own), score(told))])
    headings = [Cell(name), Cell("", "plot"), *_numbers("first-hand", "hearsay")]
    return View(headings, rows, legend=((SLATE, "first-hand"), (WAX, "hearsay")))


def intervals(
    title: str,
    note: str,
    frame: pl.DataFrame,
    *,
    name: str,
    value: str,
    low: str,
    high: str,
    counts: tuple[str, ...] = (),
    is_half: bool = False,
) -> Panel:
    """A rate with its interval for each row, on an axis from 0 to 100%, and then its `counts`."""
    axis = _Axis([], 0, 1)
    rows = [
        [
            cell(row[name] or "(not given)"),
            axis.interval(row[value], row[low], row[high], GOOD),
            *_numbers(f"{row[value]:.0%}", f"{row[low]:.0%} to {row[high]:.0%}"),
            *(cell(row[column]) for column in counts),
        ]
        for row in frame.drop_nulls(value).to_dicts()
    ]
    headings = [Cell(name), Cell("", "plot"), *_numbers(value, "95% interval", *counts)]
    return Panel(title, note, {"": View(headings, rows)}, is_half)


def _numbers(*texts: str) -> list[Cell]:
    return [Cell(text, "number") for text in texts]
