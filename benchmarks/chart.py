"""Draws the headline figures as SVG."""

from collections.abc import Mapping
from io import StringIO

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import names
from .machine import KINDS
from .results import Results, Speed

_OUR_COLOUR, _SERVER_COLOUR, _LIBRARY_COLOUR = "#1f6fb2", "#7d8590", "#c9ced4"
# The title of each panel, with the suite and the field of `Speed` that it shows.
_PANELS = {
    "Classification, 32 clients: texts a second": ("classification", "loaded_rate"),
    "Classification, 1 client: median ms (less is better)": ("classification", "p50_ms"),
    "Embeddings, 64 a request: texts a second": ("embeddings", "rate"),
}
# Our other hosts would triple the bars, and say little.
_HIDDEN = names.each_of_ours(list(names.VARIANTS), [names.FASTAPI, names.IN_PROCESS])


def draw(measured: Mapping[str, Results]) -> str:
    """Each panel shows the first kind of CPU that has its figures."""
    panels = {}
    for title, (suite, field) in _PANELS.items():
        for kind, results in measured.items():
            if suite in results and (bars := _bars(results[suite].of(Speed), field)):
                panels[f"{title}\n{KINDS[kind]}"] = bars
                break
    heights = [len(bars) + 2.5 for bars in panels.values()] or [1]
    figure = Figure(figsize=(7.5, 0.26 * sum(heights) + 0.3), layout="constrained", facecolor="white")
    grid = figure.add_gridspec(len(heights), height_ratios=heights)
    for index, (title, bars) in enumerate(panels.items()):
        _draw_panel(figure.add_subplot(grid[index]), title, bars)
    # Text stays text, and neither ids nor a date change between runs, so the file diffs well.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "roundserve"}):
        figure.savefig(svg := StringIO(), format="svg", metadata={"Date": None})
    return svg.getvalue()


def _bars(rows: list[Speed], field: str) -> dict[str, float]:
    """From the bottom up, so that the best is on top."""
    values = {row.contender: value for row in rows if (value := getattr(row, field)) and row.contender not in _HIDDEN}
    return dict(sorted(values.items(), key=lambda item: item[1], reverse=field.endswith("_ms")))


def _draw_panel(axes: Axes, title: str, bars: dict[str, float]) -> None:
    labels = [name if names.has_http(name) else f"{name} (no HTTP)" for name in bars]
    drawn = axes.barh(labels, list(bars.values()), height=0.7, color=[_colour(name) for name in bars])
    axes.bar_label(drawn, [f"{value:,.{0 if value >= 100 else 1}f}" for value in bars.values()], padding=3, size=9)
    axes.set_title(title, loc="left", size=10, weight="bold")
    axes.set_xlim(0, max(bars.values()) * 1.1)
    axes.set_xticks([])
    axes.tick_params(left=False, labelsize=9)
    for spine in axes.spines.values():
        spine.set_visible(False)


def _colour(contender: str) -> str:
    if contender in names.OURS:
        return _OUR_COLOUR
    return _SERVER_COLOUR if names.has_http(contender) else _LIBRARY_COLOUR
