"""Scoring a reranker: nDCG and MRR where a row is a query with its documents, and correlation where it is one pair."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from string import digits
from typing import Any

import numpy as np

from ...errors import DataError
from ..activations import Doubles
from ..metrics import Metrics
from ..scorer import (
    Graded,
    LabelledFile,
    NothingToJudge,
    Prediction,
    Scorer,
    TextColumns,
    Verdict,
    as_text,
    bad_label,
    folded,
    is_blank,
    number_in,
    unpacked,
)

_QUERY = ("query", "question")
_LISTS = ("documents", "passages", "docs", "texts", "candidates")
_ONE = ("document", "passage", "doc", "text", "answer")
_POSITIVES, NEGATIVES = ("positive", "positives", "pos"), ("negative", "negatives", "neg")
QUERIES = (TextColumns(_LISTS, _QUERY, lists=True), TextColumns(_ONE, _QUERY), TextColumns(_POSITIVES, _QUERY, True))
GRADES = ("labels", "relevance", "relevances", "grades")
_DEPTH = 10


def scorer_for(file: LabelledFile) -> Scorer:
    """A column of another name is told by its labels."""
    name = folded(file.columns.text or "")
    if name in _POSITIVES:
        return Contrasts(file)
    is_pair = name in _ONE or (
        name not in _LISTS and any(number_in(file.label_map(each)) is not None for each in file.labels)
    )
    return Pairs(file) if is_pair else Rankings(file)


@dataclass(frozen=True, kw_only=True)
class Ranked(Prediction):
    order: list[int]


class Rankings(Scorer):
    prediction_columns = ("ranking", "scores")
    verdict_columns = ("ndcg", "reciprocal_rank")
    drift_name = "largest change in a document's score"
    change_name = "another best document"
    gravity_name = "lost nDCG"

    def names_in(self, label: Any) -> list[Any]:
        return listed if isinstance(listed := unpacked(label), list) else []

    def meaning(self, name: Any) -> str | None:
        return None if number_in(name) is None else as_text(name)

    def choices(self) -> str | None:
        return "a grade, with 0 for a document that is not relevant"

    def request(self, texts: list[str]) -> Any:
        documents = unpacked(texts[1])
        if not isinstance(documents, list):
            raise DataError(
                f'{self.columns.text!r} must hold a JSON list of texts, as in ["a", "b"]; '
                "for one document a row, name the column 'document'"
            )
        return {"query": texts[0], "documents": documents}

    def read(self, reply: Any) -> Prediction:
        order = [each["index"] for each in reply["results"]]
        scores = [each["score"] for each in sorted(reply["results"], key=lambda each: each["index"])]
        cells = {"ranking": order, "scores": [round(score, 6) for score in scores]}
        truncated = any(each["truncated"] for each in reply["results"])
        return Ranked(cells, f"document {order[0]}", scores, truncated, order=order)

    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        assert isinstance(prediction, Ranked)
        grades = _grades(label, list(map(self.label_map, self.names_in(label))), len(prediction.order))
        ranked = grades[prediction.order]
        # Rounding bounds the number of distinct outcomes, and with it the memory.
        ndcg = round(_gain(ranked) / _gain(np.sort(grades)[::-1]), 6)
        reciprocal = 1 / (1 + int(np.argmax(ranked > 0)))
        truth = f"relevant: {json.dumps(np.flatnonzero(grades).tolist())}"
        cells = {"ndcg": ndcg, "reciprocal_rank": round(reciprocal, 6)}
        return Verdict((ndcg, reciprocal), truth, ndcg, cells, ndcg < 1, 1 - ndcg, prediction.order[0])

    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics:
        return dict(zip([f"nDCG@{_DEPTH}", "MRR"], (counts @ outcomes / counts.sum()).tolist(), strict=True))


class Contrasts(Rankings):
    """A row has the relevant documents in one column, and the others in a second or in numbered ones.

    The others go first, so that a tie never counts in the model's favour.
    """

    def __init__(self, file: LabelledFile) -> None:
        """The label's column holds the others, unless it is named as one of grades."""
        label = file.columns.label
        if label and folded(label) not in ("label", "score", *GRADES):
            self._others = [label]
        else:
            self._others = [each for each in file.all_columns if folded(each).rstrip(digits) in NEGATIVES]
        super().__init__(replace(file, columns=replace(file.columns, label=next(iter(self._others), None))))

    def choices(self) -> None:
        return None

    def _others_in(self, cells: Mapping[str, Any]) -> list[Any]:
        return [each for column in self._others for each in _listed(cells.get(column))]

    def request_for(self, texts: list[str], cells: Mapping[str, Any]) -> Any:
        return {"query": texts[0], "documents": [*self._others_in(cells), *_listed(texts[1])]}

    def label_in(self, cells: Mapping[str, Any]) -> Any:
        others = self._others_in(cells)
        return [0] * len(others) + [1] * len(_listed(cells.get(self.columns.text or ""))) if others else None


def _listed(cell: Any) -> list[Any]:
    """A text counts as a list of one."""
    return [] if is_blank(cell) else listed if isinstance(listed := unpacked(cell), list) else [as_text(cell)]


class Pairs(Graded):
    prediction_columns = ("prediction",)

    def request(self, texts: list[str]) -> Any:
        return {"query": texts[0], "documents": texts[1:]}

    def read(self, reply: Any) -> Prediction:
        (result,) = reply["results"]
        score = result["score"]
        return Prediction({"prediction": round(score, 6)}, f"{score:.4f}", [score], result["truncated"])


def _grades(label: Any, listed: list[Any], count: int) -> Doubles:
    grades = list(map(number_in, listed))
    if len(grades) != count or not all(grade is not None and grade >= 0 for grade in grades):
        raise bad_label(label, f"a list of {count} grades, one for each document, with 0 for one that is not relevant")
    if not any(grades):
        raise NothingToJudge("no document is relevant, so no order is better than another")
    return np.array(grades, np.float64)


def _gain(grades: Doubles) -> float:
    """A grade counts as it is, as in trec_eval and scikit-learn."""
    top = grades[:_DEPTH]
    return float(np.sum(top / np.log2(np.arange(len(top)) + 2)))
