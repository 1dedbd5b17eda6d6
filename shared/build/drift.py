"""What a lower precision costs in agreement with fp32, and the gate on it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..errors import BuildError
from ..models.spec import Head, ModelSpec
from ..models.tokens import Floats
from ..pipelines.activations import sigmoid, softmax

_MIN_SAME_DECISION = 0.96
_MIN_COSINE = 0.99


def check_drift(exact: Sequence[Floats], rounded: Sequence[Floats], spec: ModelSpec, least: float | None) -> str:
    """Return a line that reports the drift, or raise if agreement is below `least`."""
    decides = spec.head.gives_logits and not spec.regression
    measure = _correlation if spec.regression else partial(_decisions, spec=spec) if decides else _cosines
    agreement, report = measure(exact, rounded)
    if least is None:
        least = _MIN_SAME_DECISION if decides else _MIN_COSINE
    report = f"{spec.precision} against fp32 on {len(exact)} samples: {report}"
    if not agreement >= least:
        raise BuildError(f"{report}. That is below 'min_agreement' ({least:g}); use fp32, or lower it knowingly.")
    return report


def _decisions(exact: Sequence[Floats], rounded: Sequence[Floats], spec: ModelSpec) -> tuple[float, str]:
    independent = spec.head is Head.SEQUENCE and (spec.multi_label or len(spec.labels) == 1)
    same, drifts = [], []
    for pair in zip(exact, rounded, strict=True):
        # A span head decides among positions; the others among labels.
        first, second = (
            (sigmoid if independent else softmax)(each.T if spec.head is Head.SPAN else each) for each in pair
        )
        same.append(np.mean((first > 0.5) == (second > 0.5) if independent else first.argmax(-1) == second.argmax(-1)))
        drifts.append(np.abs(first - second).max())
    agreement = float(np.mean(same))
    drift = f"probabilities drift by {np.mean(drifts):.4f} on average and {np.max(drifts):.4f} at most"
    return agreement, f"the same decision on {agreement:.1%}; {drift}"


def _correlation(exact: Sequence[Floats], rounded: Sequence[Floats]) -> tuple[float, str]:
    """Quantities make no decision to agree on."""
    first, second = np.stack(exact), np.stack(rounded)
    correlation = float(np.corrcoef((first - first.mean(0)).ravel(), (second - second.mean(0)).ravel())[0, 1])
    return correlation, f"correlation {correlation:.4f}; outputs drift by {np.abs(first - second).max():.4f} at most"


def _cosines(exact: Sequence[Floats], rounded: Sequence[Floats]) -> tuple[float, str]:
    first, second = (np.stack([np.atleast_2d(each).mean(axis=0) for each in outputs]) for outputs in (exact, rounded))
    cosines = (first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)
    return float(cosines.mean()), f"cosine {cosines.mean():.4f} on average and {cosines.min():.4f} at least"
