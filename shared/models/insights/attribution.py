"""What every method of explaining gives."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

Method: TypeAlias = Literal["integrated_gradients", "occlusion"]
METHODS: tuple[Method, ...] = get_args(Method)
GRADIENTS, OCCLUSION = METHODS


@dataclass(frozen=True, slots=True)
class Attribution:
    """Each token's part in one score."""

    importances: list[float]
    """One per token, with unit L2 norm or all zeros; never NaN."""
    steps: int
    """How many gradients were taken, or how many shortened inputs were run."""
    delta: float | None
    """For gradients, the completeness error as a share of the logit's change; finite and never negative."""
    converged: bool
    """Whether `delta` is within the tolerance, or every word was left out alone."""
    method: Method = GRADIENTS
