"""From a classifier's logits to scores, to the labels that pass their thresholds, and to one label."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...errors import BuildError
from ...models.spec import ModelSpec
from ...models.tokens import Floats
from ..activations import FUNCTIONS, Doubles, FunctionName, function_for, log_odds
from .labels import Labels

_EVEN_ODDS = 0.5


@dataclass(frozen=True)
class Decision:
    scores: Doubles
    label: str
    passed: list[str]


@dataclass(frozen=True)
class Decider:
    labels: Labels
    function: FunctionName
    thresholds: dict[int, float]
    """By index into the round's labels. A label without one never passes."""

    @classmethod
    def of(cls, spec: ModelSpec, labels: Labels, function: FunctionName | None, given: Mapping[str, float]) -> Self:
        function = function or function_for(spec)
        if function == "softmax" and len(labels.names) == 1:
            raise BuildError("the softmax of one output is always 1; set 'function_to_apply' to 'sigmoid' or 'none'")
        thresholds = dict.fromkeys(range(len(labels.names)), _EVEN_ODDS) if function == "sigmoid" else {}
        for name, threshold in given.items():
            if function != "none" and not 0 <= threshold <= 1:
                raise BuildError(f"'thresholds.{name}' is a probability, so it must be from 0 to 1, not {threshold:g}")
            thresholds[labels.named_by("thresholds", name)] = threshold
        return cls(labels, function, thresholds)

    def scores(self, logits: Floats, function: str | None = None) -> Doubles:
        """In the order of the round's labels."""
        return FUNCTIONS[function or self.function](logits[self.labels.columns])

    def decide(self, logits: Floats) -> Decision:
        """The label is the best that passed, or else the best that has no threshold to miss, or else the best."""
        scores, names = self.scores(logits), self.labels.names
        passed = [index for index in sorted(self.thresholds) if scores[index] >= self.thresholds[index]]
        eligible = self._eligible(passed)
        return Decision(scores, names[eligible[np.argmax(scores[eligible])]], [names[index] for index in passed])

    def odds(self, logits: Floats) -> Doubles:
        """In the order of the round's labels."""
        return log_odds(logits[self.labels.columns], self.function)

    def clearance(self, logits: Floats) -> float:
        """How far the logits must move to change the best score, the label, or which labels pass."""
        ordered, odds = logits[self.labels.columns], self.odds(logits)
        beyond = {index: odds[index] - self._as_odds(threshold) for index, threshold in self.thresholds.items()}
        eligible = self._eligible([index for index in beyond if beyond[index] >= 0])
        gaps = [gap for rivals in (ordered, ordered[eligible]) for gap in np.diff(np.sort(rivals)[-2:])]
        return float(min([*gaps, *map(abs, beyond.values())], default=math.inf))

    def _eligible(self, passed: list[int]) -> list[int]:
        every = range(len(self.labels.names))
        return passed or [index for index in every if index not in self.thresholds] or list(every)

    def _as_odds(self, score: float) -> float:
        if self.function == "none":
            return score
        return math.log(score / (1 - score)) if 0 < score < 1 else math.inf if score else -math.inf
