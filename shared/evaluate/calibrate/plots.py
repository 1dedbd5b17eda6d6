"""The plots of a calibration's report."""

from collections.abc import Mapping

import numpy as np
from markupsafe import Markup
from sklearn.metrics import precision_recall_curve

from ...pipelines.activations import Doubles
from ..canvas import COLOURS, as_svg, new_axes
from .quality import Bins
from .sample import Flags

_UNIT = (-0.03, 1.03)
_MOST_POINTS = 1000


def reliability(bins: Bins, title: str, tone: str) -> Markup:
    """How often a score came true. A dot's area grows with its rows."""
    with new_axes(4.6, 3.4, xlabel="stated probability", ylabel="share that came true", xlim=_UNIT, ylim=_UNIT) as axes:
        axes.axline((0, 0), (1, 1), color=COLOURS["rule"], linewidth=1)
        axes.vlines(bins.stated, bins.stated, bins.observed, color=COLOURS[tone], linewidth=1)
        sizes = 10 + 300 * bins.rows / bins.rows.sum()
        axes.scatter(bins.stated, bins.observed, sizes, color=COLOURS[tone], clip_on=False, zorder=3)
        return as_svg(axes, title)


def precision_recall(
    label: str, scores: Doubles, truth: Flags, threshold: float | None, floors: Mapping[str, float]
) -> Markup:
    """With a dot at the label's threshold, and a line at each promise."""
    precision, recall, _ = precision_recall_curve(truth, scores)
    shown = np.unique(np.linspace(0, len(recall) - 1, _MOST_POINTS).astype(int))
    with new_axes(4.6, 3.1, xlabel="recall", ylabel="precision", xlim=_UNIT, ylim=_UNIT) as axes:
        axes.plot(recall[shown], precision[shown], color=COLOURS["candidate"])
        for kind, least in floors.items():
            draw = axes.axhline if kind == "precision" else axes.axvline
            draw(least, color=COLOURS["good"], linestyle="--", linewidth=1)
        if threshold is not None and (passed := scores >= threshold).any():
            axes.plot(passed[truth].mean(), truth[passed].mean(), "o", color=COLOURS["moved"])
        return as_svg(axes, f"Precision against recall for {label}")
