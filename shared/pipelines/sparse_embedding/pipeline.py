"""Requests for sparse embeddings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ... import fields
from ...errors import TooLarge
from ...models.engines.batching import plan
from ...models.projection import Projection
from ...models.spec import Head
from ...models.tokens import Floats, Tokens
from ...schema import bounded
from ..base import Builder, Job, Pipeline, Reply, Round
from ..job import Field, Origin
from ..saved_folder import Prompts, SavedFolder, reading
from .splade import Splade

_OPTIONS = ("prompt_name", "max_active_dims")
_TOKENS_AT_ONCE = 4096
_COST_OF_A_TEXT = 16
"""In tokens: however short it is, its terms are picked from the whole vocabulary and listed."""
_MOST_TERMS = 1_000_000
"""In one reply. A trained model gives a text a few hundred, but any other gives most of its vocabulary."""


@dataclass(frozen=True)
class Settings(Prompts):
    max_active_dims: int | None = bounded(None, least=1)


@dataclass(kw_only=True)
class SparseJob(Job):
    most_terms: int | None
    prompt: str
    is_bulk: bool
    is_list: bool
    names_terms: bool

    @property
    def size(self) -> int:
        return super().size + _COST_OF_A_TEXT * len(self.inputs)

    def origin(self, at: int) -> Origin:
        return Origin(at, [Field(f"sentences[{at}]" if self.is_list else "sentences", len(self.prompt))])


class SparseEmbedding(Pipeline[Settings, SparseJob]):
    settings_type = Settings
    takes_inputs = True
    example: ClassVar[Mapping[str, Any]] = {"sentences": ["It is a good day"]}

    @classmethod
    def build(cls, builder: Builder, settings: Settings) -> None:
        source = builder.config.model_name
        folder = builder.fetch(source)
        with reading(source):
            saved = SavedFolder(folder)
            splade = Splade.of(saved, settings)
        encoder = source if saved.encoder == folder else str(saved.encoder)
        model = builder.add_model(encoder, Head.HIDDEN, max_length=builder.config.max_length or saved.max_length)
        builder.add_projection(encoder, model)
        splade.save(builder.directory)

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        self.model, self._splade = round.open_model(), Splade.load(round.directory)
        self._projection = Projection(round.directory, round.hardware)
        if self._splade.lower_case:
            self.model.tokenizer.lower_case()

    def parse(self, body: Any, insight: bool) -> SparseJob:
        body = {"sentences": body} if isinstance(body, str) else body
        is_bulk = isinstance(body, dict) and "inputs" in body and "sentences" not in body
        name, splade = "inputs" if is_bulk else "sentences", self._splade
        fields.check_fields(body, [name])
        options = {**body, **fields.parameters(body, _OPTIONS if is_bulk else ())}
        most_terms = fields.count(options, "max_active_dims") or self.settings.max_active_dims or splade.max_active_dims
        prompt = self.prompt_in(options)
        texts = fields.texts(body[name], name, self.limits.texts, self.limits.characters)
        return SparseJob(
            names_terms=fields.flag(body, "return_tokens"),
            inputs=self.tokenize(self.model, [[text] for text in texts], prompt),
            prompt=prompt,
            most_terms=most_terms,
            is_bulk=is_bulk,
            is_list=isinstance(body[name], list),
        )

    def prompt_in(self, options: Mapping[str, Any]) -> str:
        name = fields.choice(options, "prompt_name", self._splade.prompts) or self._splade.default_prompt_name
        return self._splade.prompts[name] if name else ""

    def predict(self, jobs: Sequence[SparseJob]) -> list[Reply]:
        places = [(number, at) for number, job in enumerate(jobs) for at in range(len(job.inputs))]
        vectors: list[list[Any]] = [[None] * len(job.inputs) for job in jobs]
        counts = [0] * len(jobs)
        for index, weights in self._weights([tokens for job in jobs for tokens in job.inputs]):
            number, at = places[index]
            terms = _heaviest(weights, jobs[number].most_terms)
            counts[number] += len(terms)
            if counts[number] > _MOST_TERMS:
                raise TooLarge(
                    f'the reply would have over {_MOST_TERMS:,} terms; send fewer texts, or "max_active_dims"'
                )
            vectors[number][at] = self._listed(jobs[number], terms, weights[terms])
        return list(map(_reply, jobs, vectors))

    def _weights(self, inputs: Sequence[Tokens]) -> Iterator[tuple[int, Floats]]:
        """Each input's index, and a weight for every term. One text's are held at a time."""
        for share in plan([len(tokens) for tokens in inputs], _TOKENS_AT_ONCE, None):
            weights = None
            for at, logits, is_last in self._projection.logits(self.model.run([inputs[index] for index in share])):
                weights = self._splade.pool(logits, weights)
                if is_last:
                    yield share[at], weights
                    weights = None

    def _listed(self, job: SparseJob, terms: NDArray[np.intp], weights: Floats) -> list[dict[str, Any]]:
        values = map(float, weights.astype(str))  # the digits that float32 has, and no noise after them
        listed = [{"index": term, "value": value} for term, value in zip(terms.tolist(), values, strict=True)]
        if not job.names_terms:
            return listed
        return [each | {"token": self.model.tokenizer.name_of(each["index"])} for each in listed]


def _heaviest(weights: Floats, most: int | None) -> NDArray[np.intp]:
    """In the order of the vocabulary."""
    terms = np.flatnonzero(weights)
    return terms if most is None else np.sort(terms[np.argsort(-weights[terms], kind="stable")[:most]])


def _reply(job: SparseJob, vectors: list[Any]) -> Reply:
    if job.is_bulk:
        return vectors
    return {"sparse_embeddings": vectors, "truncated": [tokens.truncated for tokens in job.inputs]}
