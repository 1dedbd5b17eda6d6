"""Scoring sparse embeddings: the terms of each text, or a cosine for each pair."""

import math
from dataclasses import dataclass, replace
from typing import Any

from ..embedding.scoring import Similarity, Vectors
from ..scorer import LabelledFile, Prediction, Scorer


def scorer_for(file: LabelledFile) -> Scorer:
    unlabelled = replace(file, columns=replace(file.columns, label=None))
    return SparseSimilarity(file) if file.columns.context else SparseVectors(unlabelled)


class SparseSimilarity(Similarity):
    prediction_columns = ("similarity", "dot_product")

    def read(self, reply: Any) -> Prediction:
        first, second = map(_by_term, reply["sparse_embeddings"])
        cosine = _cosine(first, second)
        cells = {"similarity": round(cosine, 6), "dot_product": round(_dot(first, second), 6)}
        return Prediction(cells, f"{cosine:.4f}", [cosine], any(reply["truncated"]))


@dataclass(frozen=True, kw_only=True)
class Weighted(Prediction):
    weights: dict[int, float]


class SparseVectors(Vectors):
    prediction_columns = ("sparse_embedding",)

    def read(self, reply: Any) -> Prediction:
        (terms,) = reply["sparse_embeddings"]
        return Weighted({"sparse_embedding": terms}, "", truncated=any(reply["truncated"]), weights=_by_term(terms))

    def drift(self, first: Prediction, second: Prediction) -> float:
        assert isinstance(first, Weighted) and isinstance(second, Weighted)
        return 0.0 if first.weights == second.weights else max(0.0, 1 - _cosine(first.weights, second.weights))


def _by_term(terms: list[dict[str, Any]]) -> dict[int, float]:
    return {term["index"]: term["value"] for term in terms}


def _dot(first: dict[int, float], second: dict[int, float]) -> float:
    return math.fsum(weight * second.get(term, 0) for term, weight in first.items())


def _cosine(first: dict[int, float], second: dict[int, float]) -> float:
    return _dot(first, second) / max(math.sqrt(_dot(first, first) * _dot(second, second)), 1e-12)
