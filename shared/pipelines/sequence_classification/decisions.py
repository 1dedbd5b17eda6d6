"""From a classifier's logits to scores, to the labels that pass their thresholds, and to one label."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...errors import BuildError
from ...models.tokens import Floats
from ..activations import FUNCTIONS, Doubles, FunctionName, log_odds
from .calibration import Calibration, Scaling
from .labels import Labels

_EVEN_ODDS = 0.5


@dataclass(frozen=True)
class Decision:
    scores: Doubles
    label: str
    score: float
    passed: list[str]
    label_set: list[str] | None = None


@dataclass(frozen=True)
class Decider:
    labels: Labels
    function: FunctionName
    thresholds: dict[int, float]
    """By index into the round's labels. A label without one never passes."""
    scaling: Scaling | None = None
    set_threshold: float | None = None
    """The score from which a label cannot be ruled out."""

    @classmethod
    def of(cls, labels: Labels, function: FunctionName, given: Mapping[str, float]) -> Self:
        if function == "softmax" and len(labels.names) == 1:
            raise BuildError("the softmax of one output is always 1; set 'function_to_apply' to 'sigmoid' or 'none'")
        thresholds = dict.fromkeys(range(len(labels.names)), _EVEN_ODDS) if function == "sigmoid" else {}
        for name, threshold in given.items():
            if function != "none" and not 0 <= threshold <= 1:
                raise BuildError(f"'thresholds.{name}' is a probability, so it must be from 0 to 1, not {threshold:g}")
            thresholds[labels.named_by("thresholds", name)] = threshold
        return cls(labels, function, thresholds)

    def under(self, calibration: Calibration) -> Self:
        scaling = calibration.scaling(self.labels, self.function)
        return replace(self, scaling=scaling, set_threshold=calibration.set_threshold)

    def scores(self, logits: Floats, function: str | None = None) -> Doubles:
        """In the order of the round's labels. A calibration holds for the round's own function alone."""
        if self.scaling is None or function not in (None, self.function):
            return self.own_scores(logits, function)
        return FUNCTIONS[self.function](self.scaling(logits[self.labels.columns]))

    def own_scores(self, logits: Floats, function: str | None = None) -> Doubles:
        """The model's, before any calibration."""
        return FUNCTIONS[function or self.function](logits[self.labels.columns])

    def decide(self, logits: Floats) -> Decision:
        """The label is the best that passed, or else the best that has no threshold to miss, or else the best."""
        scores, names = self.scores(logits), self.labels.names
        passed = [index for index in sorted(self.thresholds) if scores[index] >= self.thresholds[index]]
        eligible = self._eligible(passed)
        label, label_set = eligible[np.argmax(scores[eligible])], None
        if self.set_threshold is not None:
            # What the reply asserts is never ruled out. More labels only raise the coverage.
            asserted = [*passed, label, scores.argmax()] if self.function == "softmax" else passed
            label_set = [name for at, name in enumerate(names) if scores[at] >= self.set_threshold or at in asserted]
        return Decision(scores, names[label], float(scores[label]), [names[index] for index in passed], label_set)

    def odds(self, logits: Floats) -> Doubles:
        """The model's own, in the order of the round's labels."""
        return log_odds(logits[self.labels.columns], self.function)

    def clearance(self, logits: Floats) -> float:
        """How far the model's own logits must move to change the best score, the label, `passed` or `label_set`."""
        scaling = self.scaling or Scaling.even(len(self.labels.names))
        ordered, scales = scaling(logits[self.labels.columns]), scaling.scales
        odds = log_odds(ordered, self.function)
        beyond = {index: odds[index] - self._as_odds(threshold) for index, threshold in self.thresholds.items()}
        eligible = self._eligible([index for index in beyond if beyond[index] >= 0])
        gaps = [abs(gap) / scales[index] for index, gap in beyond.items()]
        gaps += [_lead(ordered, scales), _lead(ordered[eligible], scales[eligible])]
        if self.set_threshold is not None:
            gaps.append((np.abs(odds - self._as_odds(self.set_threshold)) / scales).min())
        return float(min(gaps))

    def _eligible(self, passed: list[int]) -> list[int]:
        every = range(len(self.labels.names))
        return passed or [index for index in every if index not in self.thresholds] or list(every)

    def _as_odds(self, score: float) -> float:
        if self.function == "none":
            return score
        return math.log(score / (1 - score)) if 0 < score < 1 else math.inf if score else -math.inf


def _lead(scaled: Doubles, scales: Doubles) -> float:
    """The best one's, before scaling. A drift closes a gap at most as fast as the steeper of its two labels moves."""
    best = scaled.argmax()
    leads = (scaled[best] - scaled) / np.maximum(scales[best], scales)
    leads[best] = math.inf
    return float(leads.min())
