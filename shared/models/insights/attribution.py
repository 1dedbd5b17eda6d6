"""What an insight finds, and how hard it tries by default."""

from dataclasses import dataclass

DEFAULT_TOLERANCE = 0.05
"""Bounds the completeness error and, when steps are chosen, the estimated error of the importances."""

DEFAULT_MAX_STEPS = 128


@dataclass(frozen=True, slots=True)
class Attribution:
    """Each token's part in moving one logit away from its value on the baseline."""

    importances: list[float]
    """One per token, with unit L2 norm or all zeros; never NaN."""
    steps: int
    """How many gradients were taken."""
    delta: float
    """The completeness error as a share of the logit's change; finite and never negative."""
    converged: bool
    """Whether `delta` is within the tolerance."""
