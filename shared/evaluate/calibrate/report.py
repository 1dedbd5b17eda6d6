"""A calibration as one HTML file, with no script and nothing to fetch."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np
from markupsafe import Markup

from ... import __version__
from ...pipelines.metrics import counted, figure
from ...pipelines.scorer import one_line
from ...terminal import printable
from ...web.pages import render_page
from ..score.writing import encoded
from . import plots
from .findings import CAVEAT, Findings
from .fitting import scores_of
from .promises import CONFIDENCE
from .quality import BINS, reliability

_MOST_CURVES = 12


def render(findings: Findings, name: str, warnings: Sequence[str]) -> str:
    """`name` is the new round's."""
    sides = zip(findings.scores.items(), ("baseline", "candidate"), strict=True)
    page = render_page(
        Path(__file__).with_name("report.html"),
        {"counted": counted, "figure": figure},
        findings=findings,
        name=name,
        warnings=warnings,
        reliability={
            side: plots.reliability(reliability(findings.tested, scores), f"Reliability {side}", tone)
            for (side, scores), tone in sides
        },
        curves=_curves(findings),
        bins=BINS,
        caveat=CAVEAT,
        confidence=CONFIDENCE,
        today=date.today(),
        version=__version__,
    )
    return encoded(page).decode()


def _curves(findings: Findings) -> list[tuple[str, Markup]]:
    """Of the labels with a promise, and then of the commonest."""
    tested, curves = findings.tested, []
    scores, promises = scores_of(tested, findings.decider.scaling), findings.calibrated.calibration.promises
    floors = [{str(each.kind): each.least for each in promises if each.label == label} for label in tested.labels]
    rows = tested.truth.sum(axis=0)
    for at in sorted(np.flatnonzero(rows), key=lambda at: (not floors[at], -rows[at]))[:_MOST_CURVES]:
        label, threshold = printable(one_line(tested.labels[at], 60)), findings.thresholds.get(tested.labels[at])
        curves.append((label, plots.precision_recall(label, scores[:, at], tested.truth[:, at], threshold, floors[at])))
    return curves
