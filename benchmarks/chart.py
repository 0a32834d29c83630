"""Draws contenders.json: `python -m benchmarks.chart RESULTS.json CHART.svg`. Needs Matplotlib."""

import json
import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

TITLES = {
    "arrow": "beliefwax, reading Arrow",
    "beliefwax": "beliefwax, reading JSON",
    "flink": "Apache Flink, JSON",
    "quix": "Quix Streams, JSON",
    "bytewax": "plain Bytewax, JSON",
    "ceiling": "consume and decode JSON only",
}
COLOURS = {"arrow": "#d98e04", "beliefwax": "#d98e04", "ceiling": "#d5d9de"}
PEER_COLOUR = "#7a8796"
PANELS = (
    ("rate", 1000, "Thousand episodes a second, on one core"),
    ("peak_mb", 1, "Peak memory, MB"),
)


def main(results: str, chart: str) -> None:
    speeds = json.loads(Path(results).read_text())["speeds"]
    names = sorted(speeds, key=lambda name: speeds[name]["rate"])
    figure = Figure(figsize=(9, 0.8 + 0.42 * len(names)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    for panel, (figure_name, unit, title) in zip(panels, PANELS, strict=True):
        bars = panel.barh(
            [TITLES[name] for name in names],
            [speeds[name][figure_name] / unit for name in names],
            color=[COLOURS.get(name, PEER_COLOUR) for name in names],
        )
        panel.bar_label(bars, fmt="{:,.0f}", padding=4)
        panel.set_title(title, loc="left", fontsize=11)
        panel.set_xticks([])
        panel.margins(x=0.15)
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    # The same figures give the same file.
    with rc_context({"svg.hashsalt": "beliefwax"}):
        figure.savefig(chart, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
