"""Thresholds from exact binomial tests. Each fails on new data with a chance of at most `risk`, whatever the model.

A score passes when it is at or above its threshold. The rows are independent draws, and had no part in the order of
the scores.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, expit, logit

from ...pipelines.activations import Doubles
from .sample import Flags

_NUDGE = 1e-4
"""In log odds. It keeps a threshold off the file's own scores, which a text's batch can move in the last digits."""
_STEP = 1.15
"""From one candidate's number of rows to the next one's. Finer steps mean more tests, and so stricter ones."""
_FEWEST_TO_GO_BY = 10
_MOST_ROWS = 10**7


def fewest_rows(least: float, risk: float) -> int:
    """To show a share of at least `least`, if every one of them is a hit."""
    return math.ceil(math.log(risk) / math.log(least))


def threshold_that_keeps(scores: Doubles, least: float, risk: float) -> float | None:
    """The highest that a share `least` of such scores reach; None if there are too few to tell.

    This is a tolerance bound from an order statistic. Ties only make it safer.
    """
    allowed = np.flatnonzero(bdtr(np.arange(len(scores)), len(scores), 1 - least) <= risk)
    if not len(allowed):
        return None
    score = np.sort(scores)[allowed[-1]]
    return float(min(expit(logit(score) - _NUDGE), np.nextafter(score, 0)))


def precise_thresholds(scores: Doubles, truth: Flags, least: float, risk: float) -> list[float]:
    """Thresholds whose precision is at least `least`, all at once; lowest first.

    Precision need not rise with the threshold, so each candidate is tested by itself, and they share the risk.
    A candidate lies just above the score of a rank that is fixed beforehand. Given that score, the rows that pass are
    independent draws of what passes, so their mistakes are binomial, with ties or without.
    """
    ranks = _ranks(len(scores), least, risk)
    below = np.sort(scores)[::-1][ranks]
    thresholds = np.unique(np.maximum(expit(logit(below) + _NUDGE), np.nextafter(below, 2)))
    passing, mistakes = _counts(scores, truth, thresholds)
    return list(map(float, thresholds[_shown(mistakes, passing, least, risk / max(len(ranks), 1))]))


def best_precision(scores: Doubles, truth: Flags) -> float:
    """On these rows, of any threshold that a handful of them pass."""
    passing, mistakes = _handfuls(scores, truth)
    return float((1 - mistakes / passing).max())


def rows_for_precision(scores: Doubles, truth: Flags, least: float, risk: float) -> int | None:
    """How many rows in the proportions of these would show the precision; None if no number would."""
    passing, mistakes = _counts(scores, truth, np.unique(scores)[::-1])
    rows = len(scores)
    while best_precision(scores, truth) > least and (rows := math.ceil(rows * 1.05)) < _MOST_ROWS:
        ranks, growth = _ranks(rows, least, risk), rows / len(scores)
        above = np.searchsorted(passing * growth, ranks, side="right")  # the rows so far, and the next, cut short
        expected = np.ceil(mistakes[np.minimum(above, len(mistakes) - 1)] * growth).astype(int)
        if len(ranks) and _shown(np.minimum(expected, ranks), ranks, least, risk / len(ranks)).any():
            return rows
    return None


def _ranks(rows: int, least: float, risk: float) -> NDArray[np.intp]:
    """From the fewest rows that could pass the test, given how many tests there then are, up to all of them."""
    tests = 1
    while (fewest := fewest_rows(least, risk / tests)) < rows:
        if tests > math.log(rows / fewest, _STEP):
            return np.unique(np.geomspace(fewest, rows - 1, tests).round().astype(np.intp))
        tests += 1
    return np.array([fewest_rows(least, risk / (tests - 1))] if tests > 1 else [], np.intp)


def _counts(scores: Doubles, truth: Flags, thresholds: Doubles) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """At each threshold: the rows that pass, and those of them that should not."""
    passing, mistakes = (len(each) - np.searchsorted(np.sort(each), thresholds) for each in (scores, scores[~truth]))
    return passing, mistakes


def _handfuls(scores: Doubles, truth: Flags) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    passing, mistakes = _counts(scores, truth, np.unique(scores))
    enough = passing >= min(_FEWEST_TO_GO_BY, truth.sum())
    return passing[enough], mistakes[enough]


def _shown(mistakes: NDArray[np.intp], passing: NDArray[np.intp], least: float, risk: float) -> Flags:
    return np.asarray((passing > 0) & (bdtr(mistakes, passing, 1 - least) <= risk))
