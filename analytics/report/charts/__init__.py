"""Charts. One with a row for each name is a table, so names wrap and every value is text. One
over time is drawn by plotly.js, above a table of its values."""

from beliefwax.analytics.report.charts.by_row import (
    boxes,
    heat_map,
    intervals,
    means,
    records,
    split_bars,
)
from beliefwax.analytics.report.charts.over_time import bars, levels, lines, shares

__all__ = [
    "bars",
    "boxes",
    "heat_map",
    "intervals",
    "levels",
    "lines",
    "means",
    "records",
    "shares",
    "split_bars",
]
