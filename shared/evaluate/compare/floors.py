"""Floors for one label's precision or recall."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from ...pipelines.metrics import LabelCounts, Outcome, as_arrays
from ...pipelines.scorer import Scorer

Measure: TypeAlias = Literal["precision", "recall"]

ROUNDING = 1e-12
"""A drop of exactly the limit passes, although 0.91 - 0.90 is a little over 0.01 in binary."""


class Floor(NamedTuple):
    measure: Measure
    label: str
    least: float

    @property
    def name(self) -> str:
        return f"{self.measure} of {self.label}"

    def reading(self, scorer: Scorer, outcomes: Mapping[Outcome, int]) -> "Reading":
        by_label = scorer.label_counts(*as_arrays(outcomes)) if outcomes else {}
        counts = by_label.get(self.label, LabelCounts(0, 0, 0))
        return Reading(self, counts.right, counts.predicted if self.measure == "precision" else counts.true)


class Reading(NamedTuple):
    floor: Floor
    right: int
    cases: int
    """How often the label is predicted, for precision; how often it is true, for recall."""

    @property
    def value(self) -> float:
        return self.right / self.cases if self.cases else math.nan

    @property
    def passed(self) -> bool:
        return self.value >= self.floor.least - ROUNDING

    @property
    def words(self) -> str:
        floor = self.floor
        if not self.cases:
            cause = "the round never predicts it" if floor.measure == "precision" else "no row has that label"
            return f"{floor.name} cannot be checked: {cause}"
        return f"{floor.name} is {self.value:.4f} ({self.right:,} of {self.cases:,}); the floor is {floor.least:g}"
