"""Sentence embeddings: the mean of a text's token vectors, scaled to unit length."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .. import fields
from ..errors import InvalidField
from ..spec import Head
from .base import Job, Pipeline, Reply, Round, Route, Workshop, run_together


@dataclass(frozen=True)
class Settings:
    pass


@dataclass(kw_only=True)
class EmbeddingJob(Job):
    echo: dict[str, Any]


class Embedding(Pipeline[Settings, EmbeddingJob]):
    settings_type = Settings
    example: ClassVar[Mapping[str, Any]] = {"sentences": ["It is a good day"]}

    @classmethod
    def build(cls, workshop: Workshop, settings: Settings) -> None:
        workshop.add_model(workshop.config.model_name, Head.HIDDEN)

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        self.model = round.open_model()

    def parse(self, body: Any, route: Route) -> EmbeddingJob:
        if isinstance(body, str):
            body = {"sentences": [fields.text(body, "sentences", self.limits.characters)]}
        fields.check_fields(body, ["sentences"])
        fields.parameters(body, ())
        if fields.flag(body, "insight") or route.explain:
            raise InvalidField('"insight" explains a label, and an embedding has none')
        texts = [
            [fields.text(text, f"sentences[{index}]", self.limits.characters, may_be_blank=True)]
            for index, text in enumerate(fields.items(body["sentences"], "sentences", self.limits.texts))
        ]
        echo = {"crid": body["crid"]} if "crid" in body else {}
        return EmbeddingJob(inputs=self.tokenize(self.model, texts), echo=echo)

    def predict(self, jobs: Sequence[EmbeddingJob]) -> list[Reply]:
        replies = []
        for job, outputs in zip(jobs, run_together(self.model, jobs), strict=True):
            vectors = np.stack([hidden.mean(axis=0) for hidden in outputs])
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
            truncated = [tokens.truncated for tokens in job.inputs]
            replies.append({**job.echo, "sentence_embeddings": vectors, "truncated": truncated})
        return replies


PIPELINE = Embedding
