"""Reranking: a cross-encoder reads a query beside each document, and the documents come back best first."""

from collections.abc import Mapping
from typing import Any

from .. import shapes
from ..mode import Mode
from ..sequence_classification import Bulk, LabelScore
from .pipeline import Rerank
from .scoring import GRADES, NEGATIVES, QUERIES, scorer_for


class Query(shapes.InsightRequest):
    """One query, signed. "target" is the index of the document to explain."""

    query: str
    documents: list[str]
    top_n: int | None = None
    raw_scores: bool = False
    target: int | None = None


class Result(shapes.Shape):
    index: int
    score: float
    truncated: bool


class Results(shapes.Shape):
    results: list[Result]


class SignedResults(shapes.Receipt, Results): ...


class ExplainedResults(shapes.Insight, Results):
    importances: list[float]
    target: int
    truncated: bool


def _show(reply: Mapping[str, Any]) -> list[str] | None:
    results = reply.get("results")
    if not isinstance(results, list) or not all(
        isinstance(each, dict) and {"index", "score"} <= each.keys() for each in results
    ):
        return None
    return [
        f"{each['score']:8.4f}  document {each['index']}{', cut to fit the model' * bool(each.get('truncated'))}"
        for each in results
    ]


MODE = Mode(
    pipeline=Rerank,
    request=Query | Bulk,
    reply=SignedResults | list[list[LabelScore]],
    insight=ExplainedResults,
    scorer=scorer_for,
    text_columns=QUERIES,
    label_columns=(*GRADES, *NEGATIVES),
    show=_show,
    architecture="ForSequenceClassification",
    fits=lambda labels: len(labels) == 1,
)
