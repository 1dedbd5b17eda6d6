"""A comparison as one HTML file, with no script and nothing to fetch."""

from datetime import date
from itertools import pairwise
from pathlib import Path

from markupsafe import Markup

from ... import __version__
from ...archive.record import MAIN_PART
from ...models.cpus import threads_per_worker
from ...pipelines.metrics import counted, figure
from ...pipelines.scorer import one_line
from ...terminal import printable
from ...web.pages import render_page
from ..score.writing import encoded
from . import plots
from .comparison import DRIFT_EDGES
from .findings import Findings
from .intervals import RESAMPLES


def render(findings: Findings) -> str:
    filters = {"counted": counted, "figure": figure, "one_line": lambda *given: printable(one_line(*given))}
    page = render_page(
        Path(__file__).with_name("report.html"),
        filters,
        findings=findings,
        comparison=findings.comparison,
        plots=_plots(findings),
        main_part=MAIN_PART,
        resamples=RESAMPLES,
        threads=threads_per_worker(),
        today=date.today(),
        version=__version__,
    )
    return encoded(page).decode()


def _plots(findings: Findings) -> dict[str, Markup]:
    comparison, limit = findings.comparison, findings.limits.regression
    edges = [f"{edge:.5f}".rstrip("0") for edge in DRIFT_EDGES]
    bins = [f"under {edges[0]}", *(f"{low} to {high}" for low, high in pairwise(edges)), f"{edges[-1]} or more"]
    drifts = zip(bins, comparison.drift_bins, strict=True)
    slices = [(each.name, each.differences[0]) for each in findings.slices if each.differences]
    return {
        "metrics": plots.intervals([(each.metric, each) for each in findings.differences], limit),
        "slices": plots.intervals(slices, findings.limits.slice_regression),
        "drift": plots.bars(
            "Rows by drift",
            [(name, rows, f"{rows:,} ({rows / findings.whole.rows:.1%})", "candidate") for name, rows in drifts],
            pitch=0.48 if comparison.points else 0.35,
        ),
        "scatter": plots.scatter(comparison.points, findings.baseline.name, findings.candidate.name),
    } | (_speed_plots(findings) if findings.is_timed else {})


def _speed_plots(findings: Findings) -> dict[str, Markup]:
    sides = list(zip(findings.comparison.sides, ("baseline", "candidate"), strict=True))
    return {
        "throughput": plots.bars(
            "Rows a second",
            [(side.name, side.rows_a_second, f"{side.rows_a_second:,.1f}", tone) for side, tone in sides],
        ),
        "latency": plots.bars(
            "Time for one row",
            [(side.name, side.milliseconds_alone, f"{side.milliseconds_alone:.1f} ms", tone) for side, tone in sides],
        ),
    }
