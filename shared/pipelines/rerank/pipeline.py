"""Scores each document beside the query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from ... import fields
from ...errors import BuildError, InvalidField
from ...models.spec import Head
from ...models.tokenizer import Pieces
from ...models.tokens import Doubles, Floats, Tokens
from ...models.windows import cut_first
from ...schema import one_of
from ..activations import unchanged
from ..base import Builder, Job, Pipeline, Reply, Round, enough_of, pieces_of, run_together
from ..insight import InsightOptions
from ..job import Field, Origin
from ..ranking import best_first, doubtful_ranks
from ..saved_folder import SavedFolder, reading
from .saved import ACTIVATIONS, Reranker

_QUERY, _DOCUMENT = 0, 1
_PAIR = ("text", "text_pair")
_USUAL_TOKEN_LIMIT = 512_000
"""A thousand documents that each fill a model of 512 tokens."""


@dataclass(frozen=True)
class Settings:
    function_to_apply: str | None = one_of(None, ACTIVATIONS)
    """In place of the activation that the checkpoint was saved with."""


@dataclass(kw_only=True)
class RankingJob(Job):
    prompt: str
    query: str
    documents: list[str]
    activation: str
    top_n: int | None
    target: int | None = None
    options: InsightOptions = field(default_factory=InsightOptions)

    def origin(self, at: int) -> Origin:
        return Origin(at, (Field("query", len(self.prompt)), Field(f"documents[{at}]")))


@dataclass(kw_only=True)
class PairsJob(Job):
    """In the shape of transformers' text classification, which knows no saved activation and no ranking."""

    activation: str


class Rerank(Pipeline[Settings, RankingJob | PairsJob]):
    settings_type = Settings
    signs = takes_inputs = True
    takes_plain_text = False
    input_keys = frozenset(_PAIR)
    example: ClassVar[Mapping[str, Any]] = {
        "query": "Where is the key?",
        "documents": ["The soup was cold.", "The key is in the shed."],
    }

    @classmethod
    def build(cls, builder: Builder, settings: Settings) -> None:
        source = builder.config.model_name

        def check(labels: list[str]) -> None:
            if len(labels) != 1:
                raise BuildError(f"a reranker has one output, its score, and {source} has {labels}; check 'mode'")

        folder = builder.fetch(source)
        with reading(source):
            saved = SavedFolder(folder)
            reranker = Reranker.of(saved, settings.function_to_apply)
        max_length = builder.config.max_length or saved.max_length
        builder.add_model(source, Head.SEQUENCE, pairs=True, ranks=True, max_length=max_length, check=check)
        reranker.save(builder.directory)

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        self.model, self._saved = round.open_model(), Reranker.load(round.directory)
        if self._saved.lower_case:
            self.model.tokenizer.lower_case()
        self.limits = self.limits_for(_USUAL_TOKEN_LIMIT)

    def parse(self, body: Any, insight: bool) -> RankingJob | PairsJob:
        if isinstance(body, dict) and "inputs" in body and "query" not in body:
            if insight:
                raise InvalidField('for an insight, send "query" and "documents" in place of "inputs"')
            return self._parse_pairs(body)
        fields.check_fields(body, ["query", "documents"])
        fields.parameters(body, ())
        query = fields.text(body["query"], "query", self.limits.characters)
        listed = fields.items(body["documents"], "documents", self.limits.texts)
        documents = fields.texts(listed, "documents", self.limits.texts, self.limits.characters)
        activation = "none" if fields.flag(body, "raw_scores") else self._saved.activation
        job = self.ranking(query, documents, activation, fields.count(body, "top_n"))
        job.signed = True
        if insight:
            job.options = InsightOptions.read(body, self.model, self.config)
            job.target = fields.index(body, "target", len(documents), "a document's index")
        return job

    def ranking(
        self, query: str, documents: list[str], activation: str, top_n: int | None, document_tokens: int | None = None
    ) -> RankingJob:
        """The job for texts that have been checked. No more than `document_tokens` of a document are read."""
        prompt, tokenizer = self._saved.prompt, self.model.tokenizer
        (asked,) = tokenizer.split_enough([query], prompt, keep_end=self.keeps_end)

        def pair(document: Pieces) -> Tokens:
            read = document[:document_tokens]
            tokens = cut_first(tokenizer, [asked, read], _DOCUMENT, keep_end=self.keeps_end)
            return replace(tokens, truncated=tokens.truncated or len(read) < len(document))

        # The end of a document's first tokens is neither end of the document.
        is_whole = document_tokens is not None and tokenizer.keeps_end
        found = (
            pieces_of(self.model, documents) if is_whole else enough_of(self.model, documents, keep_end=self.keeps_end)
        )
        inputs = self.within_limit(map(pair, found))
        return RankingJob(
            inputs=inputs, prompt=prompt, query=query, documents=documents, activation=activation, top_n=top_n
        )

    def _parse_pairs(self, body: Mapping[str, Any]) -> PairsJob:
        parameters = fields.parameters(body, ("top_k", "function_to_apply"))
        fields.count(parameters, "top_k")
        activation = fields.choice(parameters, "function_to_apply", ACTIVATIONS) or "sigmoid"
        pairs = []
        for name, item in fields.one_or_many(body["inputs"], "inputs", self.limits.texts).items():
            if not isinstance(item, dict):
                raise InvalidField(f'{fields.quoted(name)} must be a pair: {{"text": query, "text_pair": document}}')
            limit = self.limits.characters
            pairs.append([fields.text(item.get(key), f"{name}.{key}", limit, may_be_blank=True) for key in _PAIR])
        return PairsJob(inputs=self.tokenize(self.model, pairs), activation=activation)

    def predict(self, jobs: Sequence[RankingJob | PairsJob]) -> list[Reply]:
        replies: list[Reply] = []
        for job, logits in zip(jobs, run_together(self.model, jobs, _doubts), strict=True):
            scores = ACTIVATIONS[job.activation](np.concatenate(logits))
            job.scores = scores.tolist()
            if isinstance(job, RankingJob):
                replies.append({"results": _results(job, scores)})
            else:
                replies.append([[{"label": self.model.spec.labels[0], "score": each}] for each in scores.tolist()])
        return replies

    def explain(self, job: RankingJob | PairsJob) -> Reply:
        assert isinstance(job, RankingJob)
        (ranking,) = self.predict([job])
        target = ranking["results"][0]["index"] if job.target is None else job.target
        tokens, texts = (
            job.inputs[target],
            {"query": job.prompt + job.query, f"documents[{target}]": job.documents[target]},
        )
        # Two texts of padding look alike to a reranker, so a baseline without the query would score high.
        insight = job.options.explain(self.model, tokens, texts, 0, lambda logits, _: logits.tolist(), held=_QUERY)
        return {**insight, "target": target, "truncated": tokens.truncated, **ranking}


def _doubts(job: RankingJob | PairsJob, logits: list[Floats], margin: float) -> list[int]:
    return doubtful_ranks(unchanged(np.concatenate(logits)), margin, job.top_n) if isinstance(job, RankingJob) else []


def _results(job: RankingJob, scores: Doubles) -> list[dict[str, Any]]:
    best = best_first(scores)[: job.top_n]
    return [{"index": index, "score": float(scores[index]), "truncated": job.inputs[index].truncated} for index in best]
