"""Logits to scores, in double precision and without overflow."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Doubles: TypeAlias = NDArray[np.float64]


def unchanged(logits: NDArray[Any]) -> Doubles:
    return logits.astype(np.float64)


def softmax(logits: NDArray[Any]) -> Doubles:
    powers = np.exp(unchanged(logits) - logits.max(axis=-1, keepdims=True))
    scores: Doubles = powers / powers.sum(axis=-1, keepdims=True)
    return scores


def sigmoid(logits: NDArray[Any]) -> Doubles:
    scores: Doubles = np.exp(-np.logaddexp(0, -unchanged(logits)))
    return scores


FUNCTIONS: dict[str, Callable[[NDArray[Any]], Doubles]] = {
    "softmax": softmax,
    "sigmoid": sigmoid,
    "none": unchanged,
}
