"""Logits to scores, in double precision and without overflow."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..models.spec import ModelSpec
from ..models.tokens import Doubles as Doubles

FunctionName: TypeAlias = Literal["softmax", "sigmoid", "none"]


def unchanged(logits: NDArray[Any]) -> Doubles:
    return logits.astype(np.float64)


def softmax(logits: NDArray[Any]) -> Doubles:
    powers = np.exp(unchanged(logits) - logits.max(axis=-1, keepdims=True))
    scores: Doubles = powers / powers.sum(axis=-1, keepdims=True)
    return scores


def sigmoid(logits: NDArray[Any]) -> Doubles:
    scores: Doubles = np.exp(-np.logaddexp(0, -unchanged(logits)))
    return scores


FUNCTIONS: dict[str, Callable[[NDArray[Any]], Doubles]] = {"softmax": softmax, "sigmoid": sigmoid, "none": unchanged}


def function_for(spec: ModelSpec) -> FunctionName:
    """The choice that transformers' pipeline makes for a classifier's head."""
    if spec.regression:
        return "none"
    return "sigmoid" if spec.multi_label or len(spec.labels) == 1 else "softmax"


def log_odds(logits: NDArray[Any], function: str) -> Doubles:
    """Each label's score on the scale of logits, where it neither saturates nor changes its order."""
    values = unchanged(logits)
    if function != "softmax":
        return values
    rivals = np.where(np.eye(len(values), dtype=bool), -np.inf, values)
    odds: Doubles = values - np.logaddexp.reduce(rivals, axis=1)
    return odds
