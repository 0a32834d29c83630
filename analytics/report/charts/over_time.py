"""Figures for plotly.js, as plain values. What they all share is in parts.js."""

from collections.abc import Collection, Iterable, Mapping
from datetime import date
from html import escape
from typing import Any

import polars as pl

from beliefwax.analytics.report.charts.colours import BAD, GOOD, GREY, LINES, WAX
from beliefwax.analytics.report.parts import Cell, Panel, View, cell, label, named, tabulated
from beliefwax.analytics.results.trends import round_step
from beliefwax.schemas.wording import score

_DAY_MS = 86_400_000
_TICKS = 5


def bars(
    title: str,
    note: str,
    frame: pl.DataFrame,
    *,
    period: str,
    series: Mapping[str, str],
    below: Collection[str] = (),
    is_half: bool = False,
) -> Panel:
    """Stacked bars over a column of dates. `series` labels up to three columns."""
    frame = frame.select(period, *series).drop_nulls(period).sort(period)
    if frame.is_empty():
        return Panel(title, note, {})
    colours = dict(zip(series, (GOOD, WAX, BAD), strict=False))
    heights = {name: frame[name] * (-1 if name in below else 1) for name in series}
    traces = [
        {
            "type": "bar",
            "name": series[name],
            "x": _moments(frame[period]),
            "y": heights[name].to_list(),
            "width": 0.7 * _DAY_MS * (7 if period == "week" else 1),
            "marker": {"color": colours[name]},
            "customdata": frame[name].to_list(),
            "hovertemplate": "%{customdata:,.4~r}",
        }
        for name in series
    ]
    yaxis: dict[str, Any] = {"rangemode": "tozero"}
    if all((each == each.round()).all() for each in heights.values()):  # no 0.2 of an answer
        span = sum(max(0, *each) - min(0, *each) for each in heights.values())
        yaxis |= {"tick0": 0, "dtick": round_step(span, _TICKS + 1), "tickformat": ",d"}
    legend = [(colours[name], text) for name, text in series.items() if len(series) > 1]
    view = _view(tabulated(frame.rename(dict(series))), traces, frame[period], legend, yaxis)
    return Panel(title, note, {"": view}, is_half)


def shares(counts: pl.DataFrame, period: str) -> View:
    """`share` over a column of dates, with its interval."""
    share, low, high = counts["share"], counts["share_low"], counts["share_high"]
    trace = {
        "name": "share",
        "x": _moments(counts[period]),
        "y": share.to_list(),
        "mode": "markers",
        "marker": {"color": GOOD, "size": 8},
        "cliponaxis": False,
        "error_y": {
            "array": (high - share).to_list(),
            "arrayminus": (share - low).to_list(),
            "color": GOOD,
            "width": 0,
        },
        "hovertemplate": "%{y:.0%}",
    }
    headings = [Cell(period), *(Cell(each, "number") for each in ("share", "95% interval", "of"))]
    rows = [
        [cell(day), Cell(f"{s:.0%}", "number"), Cell(f"{a:.0%} to {b:.0%}", "number"), cell(of)]
        for day, s, a, b, of in zip(
            counts[period], share, low, high, counts["answered"], strict=True
        )
    ]
    yaxis = {"range": [0, 1], "tickformat": ".0%"}
    return _view(View(headings, rows), [trace], counts[period], (), yaxis)


def levels(means: pl.DataFrame, steps: list[tuple[Any, float]], clock: str) -> View:
    """A `mean` for each period, under the levels that hold from each moment to the next."""
    starts, heights = zip(*steps, strict=True)
    traces = [
        {
            "name": "mean pull",
            "x": _moments(means[clock]),
            "y": means["mean"].to_list(),
            "mode": "markers",
            "marker": {"color": GREY, "size": 6},
            "hovertemplate": "%{y:+.3f}",
        },
        {
            "x": _moments(starts),
            "y": heights,
            "mode": "lines",
            "line": {"color": WAX, "width": 2.5, "shape": "hv"},
            "hoverinfo": "skip",
        },
    ]
    values = tabulated(means.select(pl.col(clock).alias(f"from {clock}"), "mean", "episodes"))
    return _view(values, traces, means[clock])


def lines(trend: pl.DataFrame, order: list[str], clock: str, shape: str = "linear") -> View:
    """A line of `mean` by `period` for each place, coloured from the best to the worst."""
    last = max(1, len(order) - 1)
    colours = {place: LINES[at * (len(LINES) - 1) // last] for at, place in enumerate(order)}
    own = {
        place: dict(trend.filter(place=place).select("period", "mean").rows()) for place in order
    }
    traces = [
        {
            "name": escape(named(place, 24), quote=False),  # plotly.js reads tags in its strings
            "x": _moments(means),
            "y": list(means.values()),
            "mode": "lines" if len(means) > 1 else "markers",
            "line": {"color": colours[place], "width": 2.2, "shape": shape},
            "hovertemplate": "%{y:+.4f}",
        }
        for place, means in own.items()
    ]
    periods = trend["period"].unique().sort()
    rows = [
        [cell(at), *(Cell(score(of[at]) if at in of else "", "number") for of in own.values())]
        for at in periods
    ]
    values = View([Cell(clock), *(Cell(label(place), "number") for place in order)], rows)
    legend = [(colours[place], label(place)) for place in order]
    return _view(values, traces, periods, legend, unit=clock)


def _view(
    values: View,
    traces: list[Any],
    moments: pl.Series,
    legend: Iterable[tuple[str, str]] = (),
    yaxis: Mapping[str, Any] = {},
    unit: str = "tick",
) -> View:
    layout = {"xaxis": _time_axis(moments, unit), "yaxis": dict(yaxis)}
    return values._replace(figure={"data": traces, "layout": layout}, legend=tuple(legend))


def _time_axis(moments: pl.Series, unit: str) -> dict[str, Any]:
    """Over a short span, plotly.js would mark hours of a date, or fractions of a tick."""
    axis: dict[str, Any] = {"showgrid": False, "zeroline": False, "nticks": _TICKS + 1}
    first, last = moments[0], moments[-1]
    if moments.dtype.is_integer():
        step = round_step(last - first, _TICKS)
        return axis | {"title": {"text": unit}, "tick0": 0, "dtick": step, "tickformat": ",d"}
    axis["type"] = "date"
    if moments.dtype == pl.Date:
        axis |= {"tickformat": "%e %b<br>%Y", "hoverformat": "%Y-%m-%d"}
        if len(moments) <= _TICKS and (last - first).days < 7 * _TICKS:
            axis["tickvals"] = _moments(moments)
    return axis


def _moments(values: Iterable[date | int]) -> list[str | int]:
    return [each if isinstance(each, int) else f"{each:%Y-%m-%d %H:%M:%S.%f}" for each in values]
