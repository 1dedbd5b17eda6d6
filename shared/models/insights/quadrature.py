"""Where on the path to take gradients, and how to add them up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..tokens import Doubles

Sampler: TypeAlias = Callable[[Doubles], tuple[Doubles, Doubles]]
"""From points between 0 and 1 to the logits there (points) and their slopes (points, tokens)."""

FIRST_STEPS = 11
"""The adaptive rule's least number of steps. With 7, some texts that looked settled were not."""

# A pass has a fixed cost of about one step, so steps are added a few at a time.
_LEAST_NEW_STEPS = 3
# A gap's missed area is a sum over tokens, which overstates the L2 error that it is added to.
_MISSED_WEIGHT = 1 / 3
# Keeps `delta` finite when the logit does not move at all.
_LEAST_CHANGE = 1e-9


@dataclass(frozen=True, slots=True)
class Integral:
    totals: Doubles
    """One per token. If they were exact they would add up to `change`."""
    change: float
    steps: int

    @property
    def delta(self) -> float:
        """The completeness error as a share of the change; 1 if the model gave no finite answer."""
        error = abs(float(self.totals.sum()) - self.change) / max(abs(self.change), _LEAST_CHANGE)
        return error if np.isfinite(error) else 1.0


def gauss_legendre(sample: Sampler, change: float, steps: int) -> Integral:
    """Captum's default rule."""
    nodes, weights = np.polynomial.legendre.leggauss(steps)
    _, slopes = sample((nodes + 1) / 2)
    return Integral(weights / 2 @ slopes, change, steps)


def adaptive(sample: Sampler, tolerance: float, max_steps: int) -> Integral:
    """Starts from an even grid, and halves its most doubtful gaps until the totals can be trusted.

    A logit typically does most of its moving in one short stretch of the path, a different one for
    each text. No gradient is thrown away, and the grid's ends give the change for free.
    """
    alphas = np.linspace(0, 1, FIRST_STEPS)
    logits, slopes = sample(alphas)
    while True:
        areas, doubts = _integrate_gaps(alphas, logits, slopes)
        integral = Integral(areas.sum(axis=0), float(logits[-1] - logits[0]), len(alphas))
        # Errors of opposite sign can make delta small by luck. Doubts cannot cancel.
        settled = np.linalg.norm(doubts) <= tolerance * np.linalg.norm(integral.totals)
        hopeless = not np.isfinite(doubts).all()
        if (settled and integral.delta <= tolerance) or hopeless or integral.steps >= max_steps:
            return integral

        count = min(max(_LEAST_NEW_STEPS, integral.steps // 6), max_steps - integral.steps)
        gaps = np.argsort(-doubts, kind="stable")[:count]
        middles = (alphas[gaps] + alphas[gaps + 1]) / 2
        new_logits, new_slopes = sample(middles)
        alphas = np.insert(alphas, gaps + 1, middles)
        logits = np.insert(logits, gaps + 1, new_logits)
        slopes = np.insert(slopes, gaps + 1, new_slopes, axis=0)


def _integrate_gaps(alphas: Doubles, logits: Doubles, slopes: Doubles) -> tuple[Doubles, Doubles]:
    """For each gap between neighbouring points: every token's area, and an estimate of their error."""
    widths = np.diff(alphas)[:, np.newaxis]
    trapezoids = widths * (slopes[:-1] + slopes[1:]) / 2
    # What a cubic through the same two points, with tangents from their neighbours, adds.
    bends = -(widths**2) / 12 * np.diff(np.gradient(slopes, alphas, axis=0), axis=0)
    areas = trapezoids + bends
    # Completeness holds for each gap alone, so it shows a spike that fell between two points.
    missed = np.abs(areas.sum(axis=1) - np.diff(logits))
    return areas, np.linalg.norm(bends, axis=1) + _MISSED_WEIGHT * missed
