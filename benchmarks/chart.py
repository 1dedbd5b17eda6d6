"""Draws the headline figures as an SVG file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .names import IN_PROCESS, OURS
from .results import Results, Speed

_OUR_COLOUR, _SERVER_COLOUR, _LIBRARY_COLOUR = "#1f6fb2", "#7d8590", "#c9ced4"


@dataclass(frozen=True)
class _Panel:
    title: str
    workload: str
    clients: int
    value: Callable[[Speed], float]


_PANELS = (
    _Panel("Classification, 32 clients: texts a second", "classification", 32, lambda s: s.texts_per_second),
    _Panel("Classification, 1 client: median ms (less is better)", "classification", 1, lambda s: s.p50_ms),
    _Panel("Embeddings, 64 a request: texts a second", "embeddings", 1, lambda s: s.texts_per_second),
)


def draw(results: Results, path: Path) -> None:
    """Write the chart. `results` must have at least one speed for a panel."""
    panels = [(panel, rows) for panel in _PANELS if (rows := _rows(results, panel))]
    heights = [len(rows) + 1.5 for _, rows in panels]
    figure = Figure(figsize=(7.5, 0.26 * sum(heights) + 0.3), layout="constrained", facecolor="white")
    grid = figure.add_gridspec(len(panels), height_ratios=heights)
    for index, (panel, rows) in enumerate(panels):
        _draw_panel(figure.add_subplot(grid[index]), panel, rows)
    # Text stays text, and neither ids nor a date change between runs, so the file diffs well.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "roundserve"}):
        figure.savefig(path, metadata={"Date": None})


def has_chart(results: Results) -> bool:
    return any(_rows(results, panel) for panel in _PANELS)


def _rows(results: Results, panel: _Panel) -> list[Speed]:
    rows = [row for row in results.speeds if (row.workload, row.clients) == (panel.workload, panel.clients)]
    return sorted(rows, key=lambda row: row.texts_per_second)


def _draw_panel(axes: Axes, panel: _Panel, rows: list[Speed]) -> None:
    values = [panel.value(row) for row in rows]
    labels = [row.contender + (" (no HTTP)" if row.contender in IN_PROCESS else "") for row in rows]
    bars = axes.barh(labels, values, height=0.7, color=[_colour(row.contender) for row in rows])
    axes.bar_label(bars, [f"{value:,.{0 if value >= 100 else 1}f}" for value in values], padding=3, size=9)
    axes.set_title(panel.title, loc="left", size=10, weight="bold")
    axes.set_xlim(0, max(values) * 1.1)
    axes.set_xticks([])
    axes.tick_params(left=False, labelsize=9)
    for spine in axes.spines.values():
        spine.set_visible(False)


def _colour(contender: str) -> str:
    if contender in OURS:
        return _OUR_COLOUR
    return _LIBRARY_COLOUR if contender in IN_PROCESS else _SERVER_COLOUR
