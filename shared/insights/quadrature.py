"""Where on the path to take gradients, and how to add them up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Doubles: TypeAlias = NDArray[np.float64]
Sampler: TypeAlias = Callable[[Doubles], tuple[Doubles, Doubles]]
"""From points between 0 and 1 to the logits there (points) and their slopes (points, tokens)."""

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


def adaptive(sample: Sampler, change: Callable[[], float], tolerance: float, max_steps: int) -> Integral:
    moved = change()
    integral = gauss_legendre(sample, moved, min(50, max_steps))
    if integral.delta > tolerance and max_steps > 50:
        return gauss_legendre(sample, moved, max_steps)
    return integral
