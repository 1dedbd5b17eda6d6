"""Requests for embeddings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ... import fields
from ...models.tokens import Floats
from ..base import Builder, Job, Pipeline, Reply, Round
from ..job import Field, Origin
from ..saved_folder import Prompts
from .encoder import SentenceEncoder
from .pooling import normalize


@dataclass(kw_only=True)
class EmbeddingJob(Job):
    prompt: str
    is_list: bool
    unpooled: int
    dimensions: int | None
    echo: dict[str, Any]
    normalizes: bool | None = None
    """None leaves it to the model, and normalizes a vector that was cut to `dimensions`."""

    def origin(self, at: int) -> Origin:
        return Origin(at, [Field(f"sentences[{at}]" if self.is_list else "sentences", len(self.prompt))])


class Embedding(Pipeline[Prompts, EmbeddingJob]):
    settings_type = Prompts
    example: ClassVar[Mapping[str, Any]] = {"sentences": ["It is a good day"]}

    @classmethod
    def build(cls, builder: Builder, settings: Prompts) -> None:
        SentenceEncoder.build(builder, builder.config.model_name, settings, max_length=builder.config.max_length)

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        self.model = round.open_model()
        self.encoder = SentenceEncoder(self.model, round.directory)

    def parse(self, body: Any, insight: bool) -> EmbeddingJob:
        body = {"sentences": body} if isinstance(body, str) else body
        fields.check_fields(body, ["sentences"])
        fields.parameters(body, ())
        dimensions = fields.count(body, "dimensions", self.encoder.width)
        prompt = self.prompt_in(body)
        texts = fields.texts(body["sentences"], "sentences", self.limits.texts, self.limits.characters)
        return EmbeddingJob(
            inputs=self.tokenize(self.model, [[text] for text in texts], prompt),
            prompt=prompt,
            is_list=isinstance(body["sentences"], list),
            unpooled=self.encoder.unpooled(prompt),
            dimensions=dimensions,
            echo={"crid": body["crid"]} if "crid" in body else {},
        )

    def prompt_in(self, body: Mapping[str, Any]) -> str:
        return self.encoder.prompt(fields.choice(body, "prompt_name", self.encoder.stack.prompts))

    def predict(self, jobs: Sequence[EmbeddingJob]) -> list[Reply]:
        inputs = [tokens for job in jobs for tokens in job.inputs]
        vectors = self.encoder.unscaled(inputs, [job.unpooled for job in jobs for _ in job.inputs])
        starts = np.cumsum([len(job.inputs) for job in jobs])[:-1]
        return [self._reply(job, own) for job, own in zip(jobs, np.split(vectors, starts), strict=True)]

    def _reply(self, job: EmbeddingJob, vectors: Floats) -> Reply:
        vectors = vectors if job.normalizes is False else self.encoder.scaled(vectors)
        vectors = np.ascontiguousarray(vectors[:, : job.dimensions or self.encoder.stack.truncate_dim])
        if job.dimensions if job.normalizes is None else job.normalizes:
            vectors = normalize(vectors)
        return {**job.echo, "sentence_embeddings": vectors, "truncated": [tokens.truncated for tokens in job.inputs]}
