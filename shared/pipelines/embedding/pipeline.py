"""Requests for embeddings, in roundserve's own shape and in OpenAI's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ... import fields
from ...errors import InvalidField, RequestError
from ...tokens import Floats
from ..base import Job, Pipeline, Reply, Round, Route, Workshop
from . import openai
from .encoder import SentenceEncoder
from .pooling import normalize


@dataclass(frozen=True)
class Settings:
    prompts: dict[str, str] | None = None
    default_prompt_name: str | None = None


@dataclass(kw_only=True)
class EmbeddingJob(Job):
    unpooled: int
    dimensions: int | None
    echo: dict[str, Any]
    as_openai: openai.Format | None


class Embedding(Pipeline[Settings, EmbeddingJob]):
    settings_type = Settings
    example: ClassVar[Mapping[str, Any]] = {"sentences": ["It is a good day"]}
    paths = ("", openai.PATH)

    @classmethod
    def build(cls, workshop: Workshop, settings: Settings) -> None:
        SentenceEncoder.build(
            workshop,
            workshop.config.model_name,
            max_length=workshop.config.max_length,
            prompts=settings.prompts,
            default_prompt_name=settings.default_prompt_name,
        )

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        self.encoder = SentenceEncoder.open(round)
        self._name = round.record.name

    def parse(self, body: Any, route: Route) -> EmbeddingJob:
        is_openai = route.path == openai.PATH
        name = "input" if is_openai else "sentences"
        if isinstance(body, str):
            body = {name: body}
        fields.check_fields(body, [name])
        fields.parameters(body, ())
        if fields.flag(body, "insight") or route.explain:
            raise InvalidField('"insight" explains a label, and an embedding has none')
        as_openai = openai.Format.parse(body, self._name) if is_openai else None
        dimensions = fields.count(body, "dimensions", self.encoder.width)
        prompt = self.encoder.prompt(fields.choice(body, "prompt_name", self.encoder.stack.prompts))
        return EmbeddingJob(
            inputs=self.tokenize(self.encoder.model, self.encoder.prepare(self._texts(body[name], name), prompt)),
            unpooled=self.encoder.unpooled(prompt),
            dimensions=dimensions,
            echo={"crid": body["crid"]} if "crid" in body else {},
            as_openai=as_openai,
        )

    def _texts(self, value: Any, name: str) -> list[str]:
        longest = self.limits.characters
        if isinstance(value, str):
            return [fields.text(value, name, longest)]
        items = enumerate(fields.items(value, name, self.limits.texts))
        return [fields.text(text, f"{name}[{index}]", longest, may_be_blank=True) for index, text in items]

    def predict(self, jobs: Sequence[EmbeddingJob]) -> list[Reply]:
        if not jobs:
            return []
        inputs = [tokens for job in jobs for tokens in job.inputs]
        vectors = self.encoder.embed(inputs, [job.unpooled for job in jobs for _ in job.inputs])
        starts = np.cumsum([len(job.inputs) for job in jobs])[:-1]
        return [self._reply(job, own) for job, own in zip(jobs, np.split(vectors, starts), strict=True)]

    def _reply(self, job: EmbeddingJob, vectors: Floats) -> Reply:
        vectors = np.ascontiguousarray(vectors[:, : job.dimensions or self.encoder.stack.truncate_dim])
        if job.dimensions:
            vectors = normalize(vectors)
        if job.as_openai:
            return job.as_openai.reply(vectors, job.size)
        return {**job.echo, "sentence_embeddings": vectors, "truncated": [tokens.truncated for tokens in job.inputs]}

    def describe_error(self, error: RequestError, route: Route) -> Reply:
        return openai.describe_error(error) if route.path == openai.PATH else error.as_json()
