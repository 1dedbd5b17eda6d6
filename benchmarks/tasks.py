"""The workloads of reranking, zero-shot classification and token classification."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .data import Example
from .pipelines import LABELS, open_pipeline, row_of_entities, row_of_labels
from .stats import Array, drifts
from .workloads import Workload


class Reranking(Workload):
    """Its texts are passages, and every request has the same query."""

    checkpoint = "cross-encoder/ms-marco-MiniLM-L6-v2"
    task = "rerank"
    max_tokens = 512
    texts_per_request = 100
    many_clients = 2
    first_token_only = True
    fp32_tolerance = 1e-3
    rounded_mean_tolerance = 0.3

    def __init__(self, source: str, query: str, examples: Sequence[Example], at_most: int | None) -> None:
        self.query = query
        super().__init__(source, examples, at_most)

    @cached_property
    def model(self) -> Any:
        from sentence_transformers import CrossEncoder

        return CrossEncoder(str(self.folder), device="cpu")

    def token_ids(self, text: str) -> list[int]:
        return list(self.tokenizer(self.query, text, truncation=True)["input_ids"])

    def plain_answers(self, texts: Sequence[str]) -> Array:
        return np.asarray(self.model.predict([(self.query, text) for text in texts]), np.float64)[:, None]

    def errors(self, answers: Array, expected: Array) -> Array:
        return drifts(answers, expected)

    def request(self, texts: Sequence[str]) -> dict[str, Any]:
        return {"query": self.query, "documents": list(texts), "raw_scores": True}

    def read(self, reply: Any) -> list[list[float]]:
        """infinity's too."""
        results = sorted(reply["results"], key=lambda each: each["index"])
        return [[each.get("score", each.get("relevance_score"))] for each in results]


class PipelineWorkload(Workload):
    """One that transformers' pipeline does."""

    pipeline: ClassVar[str]
    max_tokens = 512
    texts_per_request = 1
    many_clients = 16
    fp32_tolerance = 1e-3
    rounded_mean_tolerance = 0.05

    @cached_property
    def answer(self) -> Any:
        return open_pipeline(self.pipeline, str(self.folder), batch_size=1)

    def plain_answers(self, texts: Sequence[str]) -> Array:
        return np.array(self.answer(list(texts)), np.float64)

    def errors(self, answers: Array, expected: Array) -> Array:
        return drifts(answers, expected)


class ZeroShot(PipelineWorkload):
    checkpoint = "cross-encoder/nli-MiniLM2-L6-H768"
    task = "topics"
    pipeline = "zero-shot-classification"
    first_token_only = True

    def __str__(self) -> str:
        return f"{super().__str__()} with a hypothesis, each tried against {len(LABELS)} labels"

    def token_ids(self, text: str) -> list[int]:
        return list(self.tokenizer(text, f"This example is {LABELS[0]}.", truncation=True)["input_ids"])

    def operations(self, text: str) -> int:
        return len(LABELS) * super().operations(text)

    def request(self, texts: Sequence[str]) -> object:
        (text,) = texts
        return {"text": text, "candidate_labels": LABELS}

    def read(self, reply: Any) -> list[list[float]]:
        return [row_of_labels(reply["labels"], reply["prob"])]


class Tagging(PipelineWorkload):
    checkpoint = "dslim/bert-base-NER"
    task = "ner"
    pipeline = "token-classification"
    first_token_only = False

    def request(self, texts: Sequence[str]) -> object:
        (text,) = texts
        return {"text": text}

    def read(self, reply: Any) -> list[list[float]]:
        return [row_of_entities(reply["entities"], "label")]
