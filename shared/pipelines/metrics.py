"""Metrics over outcomes.

An outcome is the few numbers that a metric needs of one labelled row, such as (true label, predicted label).
Rows with the same outcome are only counted. So memory does not grow with the file, a run can be resumed from its
counts, and resampling the rows is one draw from a multinomial.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from .activations import Doubles

Outcome: TypeAlias = tuple[float, ...]
Metrics: TypeAlias = dict[str, float]
"""Higher is better, and the first is the headline."""


def as_arrays(counts: Mapping[Outcome, int]) -> tuple[Doubles, Doubles]:
    """A row for each distinct outcome, and how often each came."""
    return np.array(list(counts), dtype=np.float64), np.array(list(counts.values()), dtype=np.float64)


def share(part: Doubles, whole: Doubles) -> Doubles:
    """Zero where there is nothing to take a share of."""
    return np.asarray(part / np.where(whole > 0, whole, 1))


def precision_recall_f1(right: Doubles, predicted: Doubles, true: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    return share(right, predicted), share(right, true), share(2 * right, predicted + true)


def macro_f1(right: Doubles, predicted: Doubles, true: Doubles) -> float:
    """The mean over the labels that occur, in truth or in predictions."""
    occurs = predicted + true > 0
    return float(share(2 * right, predicted + true)[occurs].mean()) if occurs.any() else 0.0


class LabelCounts(NamedTuple):
    right: int
    predicted: int
    true: int

    def scores(self) -> dict[str, float]:
        found = precision_recall_f1(*np.array(self, np.float64))
        return dict(zip(("precision", "recall", "F1"), map(float, found), strict=True))


def by_label(names: list[str], right: Doubles, predicted: Doubles, true: Doubles) -> dict[str, LabelCounts]:
    return {name: LabelCounts(*map(int, counts)) for name, *counts in zip(names, right, predicted, true, strict=True)}


class Confusion(NamedTuple):
    labels: list[str]
    matrix: list[list[int]]
    """A row for each true label, and a column for each predicted one."""


def correlations(outcomes: Doubles, counts: Doubles) -> Metrics:
    """Of outcomes that are (true score, predicted score). NaN if either never varies."""
    true, predicted = outcomes.T
    return {
        "Spearman": _pearson(_ranks(true, counts), _ranks(predicted, counts), counts),
        "Pearson": _pearson(true, predicted, counts),
    }


def _ranks(values: Doubles, counts: Doubles) -> Doubles:
    """Ties share the mean of their ranks."""
    _, groups = np.unique(values, return_inverse=True)
    sizes = np.bincount(groups, counts)
    return np.asarray(np.cumsum(sizes) - sizes / 2)[groups]


def _pearson(first: Doubles, second: Doubles, counts: Doubles) -> float:
    if not (np.ptp(first[counts > 0]) and np.ptp(second[counts > 0])):
        return math.nan
    covariances = np.cov(first, second, aweights=counts, ddof=0)
    return float(covariances[0, 1] / math.sqrt(covariances[0, 0] * covariances[1, 1]))


def figure(value: float, style: str = ".4f") -> str:
    return "n/a" if math.isnan(value) else format(value, style)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
