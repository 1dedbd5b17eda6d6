"""Scoring embeddings: a vector for each text, or a cosine for each pair."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from ...errors import DataError
from ..scorer import Graded, LabelledFile, Prediction, Scorer


def scorer_for(file: LabelledFile) -> Scorer:
    unlabelled = replace(file, columns=replace(file.columns, label=None))
    return Similarity(file) if file.columns.context else Vectors(unlabelled)


class Similarity(Graded):
    drift_name = "change in a pair's cosine"
    prediction_columns: Sequence[str] = ("similarity",)

    def request(self, texts: list[str]) -> Any:
        return {"sentences": texts}

    def read(self, reply: Any) -> Prediction:
        cosine = _cosine(*_vectors(reply))
        return Prediction({"similarity": round(cosine, 6)}, f"{cosine:.4f}", [cosine], any(reply["truncated"]))


class Vectors(Similarity):
    """Single texts, which have no labels."""

    drift_name = "cosine distance between the two rounds' vectors"
    change_name = "a vector whose cosine to the old one is under 0.99"
    prediction_columns = ("embedding",)

    def choices(self) -> None:
        return None

    def why_unlabelled(self) -> str:
        return ""

    def read(self, reply: Any) -> Prediction:
        (vector,) = _vectors(reply)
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


def _vectors(reply: Any) -> Any:
    """With the digits that a server would send: ``tolist`` gives twice as many, of which half are noise."""
    return orjson.loads(orjson.dumps(reply["sentence_embeddings"], option=orjson.OPT_SERIALIZE_NUMPY))


def _cosine(first: Sequence[float], second: Sequence[float]) -> float:
    return float(np.dot(first, second)) / max(float(np.linalg.norm(first) * np.linalg.norm(second)), 1e-12)
