"""How well scores serve as probabilities. Lower is better in every measure."""

from typing import NamedTuple

import numpy as np

from ...pipelines.activations import Doubles
from .sample import Flags, Places, Sample

BINS = 15
_LEAST = 1e-15


class Bins(NamedTuple):
    """Of equal width, less the empty ones."""

    stated: Doubles
    observed: Doubles
    rows: Places


def quality(sample: Sample, scores: Doubles) -> dict[str, float]:
    """Under sigmoids, each measure is the mean over the labels."""
    squares = (scores - sample.truth) ** 2
    if sample.function == "softmax":
        likelihoods, errors = scores[sample.truth], [_error(reliability(sample, scores))]
        brier = squares.mean() if len(sample.labels) == 2 else squares.sum(axis=1).mean()  # as scikit-learn's
    else:
        likelihoods, brier = np.where(sample.truth, scores, 1 - scores), squares.mean()
        errors = [_error(_binned(*each)) for each in zip(scores.T, sample.truth.T, strict=True)]
    return {
        "log loss": float(-np.log(np.maximum(likelihoods, _LEAST)).mean()),
        "Brier score": float(brier),
        "calibration error": float(np.mean(errors)),
    }


def reliability(sample: Sample, scores: Doubles) -> Bins:
    """Of each row's best score under a softmax, and of every score under sigmoids."""
    if sample.function != "softmax":
        return _binned(scores.ravel(), sample.truth.ravel())
    return _binned(scores.max(axis=1), sample.truth[np.arange(len(sample)), scores.argmax(axis=1)])


def _binned(scores: Doubles, came_true: Flags) -> Bins:
    places = np.minimum((scores * BINS).astype(int), BINS - 1)
    stated, observed, rows = (np.bincount(places, each, BINS) for each in (scores, came_true, None))
    return Bins(stated[rows > 0] / rows[rows > 0], observed[rows > 0] / rows[rows > 0], rows[rows > 0])


def _error(bins: Bins) -> float:
    return float(np.average(np.abs(bins.stated - bins.observed), weights=bins.rows))
