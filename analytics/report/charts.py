"""Figures for plotly.js, as plain values. What they all share is in page.js."""

from collections.abc import Iterable
from html import escape
from typing import Any

import polars as pl

from beliefwax.schemas.wording import score, shortened

Figure = dict[str, Any]

_BAD, _GOOD, _WAX, _GREY = "#c2492f", "#1f7a78", "#dba43c", "#8a8478"
_LINES = (_GOOD, "#6f9a45", "#5aa5c9", "#3d5fa8", "#c46f9b", "#7a4f9a", _WAX, _BAD)  # best to worst
_ROW_HEIGHT = 38
_DAY_MS = 86_400_000


def heat_map(ranking: pl.DataFrame, weights: dict[str, float], dimensions: list[str]) -> Figure:
    """Colour is relative to each column's extreme, and red is always the bad end."""
    shades = ranking.select(
        (pl.col(name) / pl.col(name).abs().max()).fill_nan(0)
        * (-1 if weights.get(name, 1) < 0 else 1)
        for name in dimensions
    )
    texts = [[score(value) for value in row] for row in ranking.select(dimensions).iter_rows()]
    trace = {
        "type": "heatmap",
        "x": dimensions,
        "z": shades.rows(),
        "zmin": -1,
        "zmax": 1,
        "colorscale": [[0, "#e2795e"], [0.5, "#f6f2ea"], [1, "#55aba4"]],
        "textfont": {"color": "#26231d"},
        "showscale": False,
        "xgap": 3,
        "ygap": 3,
        "text": texts,
        "texttemplate": "%{text}",
        "hovertext": [
            [f"{_text(place)}<br>{name} {text}" for name, text in zip(dimensions, row, strict=True)]
            for place, row in zip(ranking["place"], texts, strict=True)
        ],
    }
    return _by_row(
        [trace], ranking["place"], {"side": "top", "showgrid": False, "type": "category"}
    )


def trend_lines(trend: pl.DataFrame, order: list[str], onsets: list[Any], clock: str) -> Figure:
    traces = []
    for rank, place in enumerate(order):
        colour = _LINES[rank * (len(_LINES) - 1) // max(1, len(order) - 1)]
        own = trend.filter(place=place)
        traces.append(
            {
                "name": _label(place),
                "x": [_moment(period) for period in own["period"]],
                "y": own["mean"].to_list(),
                "mode": "lines" if own.height > 1 else "markers",
                "line": {"color": colour, "width": 2.2},
                "hovertemplate": "%{y:+.4f}",
            }
        )
    marks = [
        {
            "type": "line",
            "x0": _moment(onset),
            "x1": _moment(onset),
            "yref": "paper",
            "y0": 0,
            "y1": 1,
            "line": {"color": _GREY, "width": 1.5, "dash": "dot"},
        }
        for onset in onsets
    ]
    xaxis = {"title": {"text": clock, "font": {"size": 12.5}}, "showgrid": False, "zeroline": False}
    layout = {"height": 340, "xaxis": xaxis, "shapes": marks, "hovermode": "x unified"}
    return {"data": traces, "layout": layout | {"showlegend": True}}


def boxes(opinion: pl.DataFrame) -> Figure:
    parts = {"lowerfence": "p10", "q1": "p25", "median": "median", "q3": "p75", "upperfence": "p90"}
    traces = [
        {
            "type": "box",
            "orientation": "h",
            "y": [index],
            **{part: [row[column]] for part, column in parts.items()},
            "width": 0.55,
            "line": {"color": _BAD if row["median"] < 0 else _GOOD, "width": 1.5},
            "hoverinfo": "x",
        }
        for index, row in enumerate(opinion.iter_rows(named=True))
    ]
    return _by_row(traces, opinion["place"], {"hoverformat": "+.4f"})


def hearsay_bars(hearsay: pl.DataFrame) -> Figure:
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "x": hearsay[column].to_list(),
            "marker": {"color": colour},
            "hovertext": [f"{name} {score(value)}" for value in hearsay[column]],
        }
        for name, column, colour in (
            ("first-hand", "first_hand", "#56626b"),
            ("hearsay", "hearsay", _WAX),
        )
    ]
    return _by_row(traces, hearsay["place"], {})


def yield_bars(counts: pl.DataFrame, period: str) -> Figure:
    series = (
        ("no", "changed the plan", _GOOD, 1),
        ("stamps", "only said yes", _WAX, 1),
        ("missed", "missed", _BAD, -1),
    )
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": [day.isoformat() for day in counts[period]],
            "y": (counts[column] * sign).to_list(),
            "marker": {"color": colour},
            "hovertext": [
                f"{day}<br>{number:,} {name}"
                for day, number in counts.select(period, column).rows()
            ],
        }
        for column, name, colour, sign in series
    ]
    span = (counts[period][-1] - counts[period][0]).days
    xaxis = {
        "showgrid": False,
        "type": "date",
        "tickformat": "%e %b",
        "nticks": 5,
        "dtick": _DAY_MS if span < 5 else None,  # else ticks fall on hours
    }
    return {"data": traces, "layout": {"height": 320, "xaxis": xaxis}}


def intervals(counts: pl.DataFrame, group: str) -> Figure:
    trace = {
        "x": counts["share"].to_list(),
        "y": list(range(counts.height)),
        "mode": "markers",
        "marker": {"color": _GOOD, "size": 10},
        "cliponaxis": False,
        "error_x": {
            "array": (counts["share_high"] - counts["share"]).to_list(),
            "arrayminus": (counts["share"] - counts["share_low"]).to_list(),
            "color": _GOOD,
            "width": 0,
        },
        "hovertext": [f"{no:,} of {of:,}" for no, of in counts.select("no", "answered").rows()],
    }
    names = counts[group].replace("", None).fill_null("(not given)")
    return _by_row([trace], names, {"range": [0, 1.01], "tickformat": ".0%"})


def _by_row(traces: list[Figure], names: Iterable[str], xaxis: Figure) -> Figure:
    """Rows go by number, so a name is only ever a label: never a date, nor merged with its like."""
    labels = [f"{_label(name)} " for name in names]
    yaxis = {
        "tickvals": list(range(len(labels))),
        "ticktext": labels,
        "range": [len(labels) - 0.5, -0.5],
        "showgrid": False,
        "zeroline": False,
    }
    layout = {"height": 70 + _ROW_HEIGHT * len(labels), "xaxis": xaxis, "yaxis": yaxis}
    if "name" not in traces[0]:
        layout["showlegend"] = False
    return {"data": traces, "layout": layout}


def _label(name: str) -> str:
    return _text(name, 24)


def _text(name: str, width: int = 80) -> str:
    """plotly.js reads tags such as <b> and <a> in its strings."""
    return escape(shortened(name, width), quote=False)


def _moment(value: Any) -> Any:
    return value if isinstance(value, int) else f"{value:%Y-%m-%d %H:%M:%S.%f}"
