"""A comparison as one HTML file, with no script and nothing to fetch."""

from collections.abc import Callable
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
        slice_plots=_slice_plots(findings),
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
    return {
        "metrics": plots.intervals([(each.metric, each) for each in findings.differences], limit),
        "drift": plots.bars(
            "Rows by drift",
            [(name, rows, f"{rows:,} ({rows / findings.whole.rows:.1%})", "candidate") for name, rows in drifts],
            pitch=0.48 if comparison.points else 0.35,
        ),
        "scatter": plots.scatter(comparison.points, findings.baseline.name, findings.candidate.name),
    } | (_speed_plots(findings) if findings.is_timed else {})


def _slice_plots(findings: Findings) -> dict[str, Markup]:
    limit = findings.limits.slice_regression
    return {
        column: plots.intervals([(each.name, each.differences[0]) for each in slices if each.differences], limit)
        for column, slices in findings.slices_by().items()
    }


def _speed_plots(findings: Findings) -> dict[str, Markup]:
    def bars(title: str, measure: Callable[[int], float], style: str) -> Markup:
        sides = enumerate(zip(findings.comparison.sides, ("baseline", "candidate"), strict=True))
        return plots.bars(
            title, [(side.name, measure(at), style.format(measure(at)), tone) for at, (side, tone) in sides]
        )

    return {
        "throughput": bars("Rows a second", findings.speeds.rows_a_second, "{:,.1f}"),
        "latency": bars("Time for one row", findings.speeds.milliseconds_alone, "{:.1f} ms"),
    }
