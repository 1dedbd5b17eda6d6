"""Scoring embeddings: a vector for each text, or a cosine for each pair."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....pipelines.scores import Doubles
from ...tables.rows import DataError, as_text
from ..metrics import Metrics, correlations
from .base import Prediction, Scorer, Verdict, bad_label, number_in


class Graded(Scorer):
    """The prediction is a number, judged by how well it follows the labels' scores."""

    drift_name = "change in the score"
    change_name = "a score that differs by over 0.05"

    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        true = number_in(label)
        if true is None:
            raise bad_label(label, "a number such as 4.5")
        # Rounding bounds the number of distinct outcomes, and with it the memory.
        return Verdict((true, round(prediction.values[0], 4)), as_text(label))

    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics:
        return correlations(outcomes, counts)

    def changed(self, first: Prediction, second: Prediction) -> bool:
        return self.drift(first, second) > 0.05


class Similarity(Graded):
    drift_name = "change in a pair's cosine"

    @property
    def prediction_columns(self) -> list[str]:
        return ["similarity"]

    def request(self, texts: list[str]) -> Any:
        return {"sentences": texts}

    def read(self, reply: Any) -> Prediction:
        cosine = _cosine(*reply["sentence_embeddings"])
        return Prediction({"similarity": round(cosine, 6)}, f"{cosine:.4f}", [cosine], any(reply["truncated"]))


class Vectors(Similarity):
    """Single texts, which have no labels."""

    drift_name = "cosine distance between the two rounds' vectors"
    change_name = "a vector whose cosine to the old one is under 0.99"

    @property
    def prediction_columns(self) -> list[str]:
        return ["embedding"]

    def read(self, reply: Any) -> Prediction:
        (vector,) = reply["sentence_embeddings"]
        return Prediction({"embedding": vector}, "", vector, any(reply["truncated"]))

    def drift(self, first: Prediction, second: Prediction) -> float:
        if len(first.values) != len(second.values):
            raise DataError(
                f"vectors of {len(first.values)} and {len(second.values)} dimensions cannot be compared; "
                "use a file of pairs, with the columns sentence1, sentence2 and score"
            )
        return max(0.0, 1 - _cosine(first.values, second.values))

    def changed(self, first: Prediction, second: Prediction) -> bool:
        return self.drift(first, second) > 0.01


def _cosine(first: Sequence[float], second: Sequence[float]) -> float:
    return float(np.dot(first, second)) / max(float(np.linalg.norm(first) * np.linalg.norm(second)), 1e-12)
