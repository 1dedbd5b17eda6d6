"""Fitting a temperature, or a line for each label, by maximum likelihood."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit
from sklearn.model_selection import KFold

from ...pipelines.activations import FUNCTIONS, Doubles
from ...pipelines.sequence_classification.calibration import Scaling
from .sample import Flags, Sample

FOLDS = 10
FEWEST_EACH_WAY = 3
"""With fewer mistakes than this, or fewer rows with a label or without it, a fit is a guess."""
_SCALES = (0.01, 20)
"""Always above zero, so that a calibration keeps the order of a label's scores."""


def scores_of(sample: Sample, scaling: Scaling | None) -> Doubles:
    return FUNCTIONS[sample.function](scaling(sample.logits) if scaling else sample.logits)


def fittable(sample: Sample) -> Flags:
    """For each label, whether the rows say enough. The scores of one that they do not are left as they are."""
    if sample.function == "softmax":
        # On rows that are all right, the likeliest temperature is zero.
        mistakes = (sample.logits.argmax(axis=1) != sample.truth.argmax(axis=1)).sum()
        return np.full(len(sample.labels), mistakes >= FEWEST_EACH_WAY)
    return np.asarray(np.minimum(sample.truth.sum(axis=0), (~sample.truth).sum(axis=0)) >= FEWEST_EACH_WAY)


def fit(sample: Sample) -> Scaling:
    if sample.function == "softmax":
        return Scaling.even(len(sample.labels), _temperature(sample) if fittable(sample).all() else 1)
    scaling = Scaling.even(len(sample.labels))
    for at in np.flatnonzero(fittable(sample)):
        scaling.scales[at], scaling.shifts[at] = _line(sample.logits[:, at], sample.truth[:, at])
    return scaling


def cross_fitted(sample: Sample) -> Doubles:
    """Each row's scores under a fit that never saw it."""
    scores = np.empty_like(sample.logits)
    for others, own in KFold(FOLDS, shuffle=True, random_state=0).split(sample.logits):
        scores[own] = scores_of(sample[own], fit(sample[others]))
    return scores


def _temperature(sample: Sample) -> float:
    behind = np.ascontiguousarray(sample.logits.T - sample.logits.max(axis=1))  # so that no power overflows
    true = behind.T[sample.truth].sum()

    def loss(scale: float) -> float:
        return float(np.log(np.exp(scale * behind).sum(axis=0)).sum() - scale * true)

    return float(1 / minimize_scalar(loss, bounds=_SCALES, options={"xatol": 1e-7}).x)


def _line(logits: Doubles, truth: Flags) -> tuple[float, float]:
    """Platt's method, whose targets stop short of 0 and 1, so that rows that a threshold separates still have a fit."""
    positives, negatives = truth.sum(), (~truth).sum()
    targets = np.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre = logits.mean()

    def loss(line: Doubles) -> tuple[float, Doubles]:
        odds = line[0] * (logits - centre) + line[1]
        misses = expit(odds) - targets
        value = ((1 - targets) * odds - log_expit(odds)).sum()
        return value, np.array([misses @ (logits - centre), misses.sum()])

    scale, middle = minimize(loss, [1, 0], jac=True, bounds=[_SCALES, (None, None)], tol=1e-12).x
    return scale, middle - scale * centre
