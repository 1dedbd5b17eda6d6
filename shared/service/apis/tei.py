"""The routes of text-embeddings-inference that run a model."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from ... import fields
from ...errors import InvalidField, RequestError, TooLarge
from ...pipelines.base import Job, Pipeline, Reply
from ...pipelines.embedding.pipeline import Embedding
from ...pipelines.rerank.pipeline import Rerank
from ...pipelines.shapes import Shape
from ...pipelines.sparse_embedding import Term
from .base import CLASSIFIERS, Api, Translated, Translator, check_options, object_at

AUTO_TRUNCATE = "ROUNDSERVE_AUTO_TRUNCATE"
CUTTING = ("truncate", "truncation_direction")
EMBEDDING_OPTIONS = ("normalize", "prompt_name", "dimensions", *CUTTING)
_ERRORS = {500: (424, "Backend"), 503: (429, "Overloaded")}

PipelineT = TypeVar("PipelineT", bound=Pipeline[Any, Any])
JobT = TypeVar("JobT", bound=Job)


class Cutting(Shape):
    truncate: bool | None = None
    truncation_direction: Literal["left", "right", "Left", "Right"] | None = None


class Prompted(Cutting):
    prompt_name: str | None = None


class SparseRequest(Prompted):
    inputs: str | list[str]


class EmbedRequest(SparseRequest):
    normalize: bool | None = None
    dimensions: int | None = None


class Sentences(Shape):
    source_sentence: str
    sentences: list[str]


class SimilarityRequest(Shape):
    inputs: Sentences
    parameters: Prompted | None = None


class RerankRequest(Cutting):
    query: str
    texts: list[str]
    raw_scores: bool = False
    return_text: bool = False
    top_n: int | None = None


class Rank(Shape):
    index: int
    score: float
    text: str | None = None


class PredictRequest(Cutting):
    inputs: str | list[str] | list[list[str]]
    raw_scores: bool = False


class Prediction(Shape):
    score: float
    label: str


def cuts_by_default() -> bool:
    return os.environ.get(AUTO_TRUNCATE, "").lower() in ("1", "true")


def _parsed(options: Mapping[str, Any], pipeline: PipelineT, parse: Callable[[PipelineT], JobT], *, cuts: bool) -> JobT:
    """`cuts` is what happens to a long text if the options do not say."""
    direction = fields.choice(options, "truncation_direction", ("left", "right", "Left", "Right"))
    may_cut = cuts if options.get("truncate") is None else fields.flag(options, "truncate")
    job = parse(pipeline.parsing(keeps_end=direction.lower() == "left" if direction else None))
    if job.truncated and not may_cut:
        at = next(at for at, tokens in enumerate(job.inputs) if tokens.truncated)
        raise TooLarge(
            f"Input validation error: input {at} has over {pipeline.model.spec.max_length:,} tokens; "
            f'send "truncate": true, or start the server with {AUTO_TRUNCATE}=1'
        )
    return job


def _texts(body: Mapping[str, Any], name: str, pipeline: Pipeline[Any, Any]) -> list[str]:
    return fields.texts(body[name], name, pipeline.limits.texts, pipeline.limits.characters)


def _list(body: Mapping[str, Any], name: str, pipeline: Pipeline[Any, Any]) -> list[str]:
    fields.items(body[name], name, pipeline.limits.texts)
    return _texts(body, name, pipeline)


def embedding_job(texts: list[str], options: Mapping[str, Any], pipeline: Embedding, *, cuts: bool) -> Job:
    own = {"sentences": texts} | {name: options.get(name) for name in ("prompt_name", "dimensions")}
    job = _parsed(options, pipeline, lambda each: each.parse(own, False), cuts=cuts)
    job.normalizes = None if options.get("normalize") is None else fields.flag(options, "normalize")
    return job


def _embed(body: Any, pipeline: Embedding) -> Translated:
    check_options(body, ("inputs",), *EMBEDDING_OPTIONS)
    options = body | {"normalize": True} if body.get("normalize") is None else body
    job = embedding_job(_texts(body, "inputs", pipeline), options, pipeline, cuts=cuts_by_default())
    return Translated(lambda reply: reply["sentence_embeddings"], job)


def similarity(body: Any, pipeline: Embedding, *, cuts: bool = False) -> Translated:
    check_options(body, ("inputs",), "parameters")
    check_options(inputs := object_at(body, "inputs"), ("source_sentence", "sentences"))
    source = fields.text(inputs["source_sentence"], "source_sentence", pipeline.limits.characters)
    options = {**fields.parameters(body, ("prompt_name", *CUTTING)), "normalize": True}
    job = embedding_job(
        [source, *_list(inputs, "sentences", pipeline)], options, pipeline, cuts=cuts or cuts_by_default()
    )
    return Translated(lambda reply: (reply["sentence_embeddings"][1:] * reply["sentence_embeddings"][0]).sum(1), job)


def _embed_sparse(body: Any, pipeline: Pipeline[Any, Any]) -> Translated:
    check_options(body, ("inputs",), "prompt_name", *CUTTING)
    own = {"inputs": body["inputs"], "prompt_name": body.get("prompt_name")}
    return Translated(list, _parsed(body, pipeline, lambda each: each.parse(own, False), cuts=cuts_by_default()))


def _rerank(body: Any, pipeline: Rerank) -> Translated:
    check_options(body, ("query", "texts"), "raw_scores", "return_text", "top_n", *CUTTING)
    query, texts = fields.text(body["query"], "query", pipeline.limits.characters), _list(body, "texts", pipeline)
    activation, top_n = "none" if fields.flag(body, "raw_scores") else "sigmoid", fields.count(body, "top_n")
    returns_text = fields.flag(body, "return_text")

    def write(reply: Reply) -> Reply:
        ranks = [{"index": each["index"], "score": each["score"]} for each in reply["results"]]
        return [each | {"text": texts[each["index"]]} for each in ranks] if returns_text else ranks

    job = _parsed(body, pipeline, lambda each: each.ranking(query, texts, activation, top_n), cuts=cuts_by_default())
    return Translated(write, job)


def _predict(body: Any, pipeline: Pipeline[Any, Any]) -> Translated:
    check_options(body, ("inputs",), "raw_scores", *CUTTING)
    inputs = body["inputs"]
    is_batch = isinstance(inputs, list) and bool(inputs) and isinstance(inputs[0], list)
    rows = inputs if is_batch else [inputs if isinstance(inputs, list) else [inputs]]
    if not all(isinstance(row, list) and len(row) in (1, 2) and set(map(type, row)) == {str} for row in rows):
        raise InvalidField('"inputs" must be a text, a pair [a, b], or a batch [[a], [a, b], ...]')
    parameters = {"function_to_apply": "none"} if fields.flag(body, "raw_scores") else {}
    pairs = [dict(zip(("text", "text_pair"), row, strict=False)) for row in rows]
    own = {"inputs": pairs if is_batch else pairs[0], "parameters": parameters}

    def write(reply: Reply) -> Reply:
        found = [[{"score": each["score"], "label": each["label"]} for each in best_first(row)] for row in reply]
        return found if is_batch else found[0]

    return Translated(write, _parsed(body, pipeline, lambda each: each.parse(own, False), cuts=cuts_by_default()))


def best_first(scores: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(scores, key=lambda each: -each["score"])


def describe_error(error: RequestError) -> tuple[int, Reply]:
    status, kind = _ERRORS.get(error.status, (error.status, "Validation"))
    if str(error).endswith(fields.EMPTY_LIST):
        status, kind = 400, "Empty"
    return status, {"error": str(error), "error_type": kind}


_PREDICT = Translator(_predict, PredictRequest, list[Prediction] | list[list[Prediction]])
APIS = {
    "embed": Api(describe_error, {"embedding": Translator(_embed, EmbedRequest, list[list[float]])}),
    "similarity": Api(describe_error, {"embedding": Translator(similarity, SimilarityRequest, list[float])}),
    "embed_sparse": Api(
        describe_error, {"sparse_embedding": Translator(_embed_sparse, SparseRequest, list[list[Term]])}
    ),
    "rerank": Api(describe_error, {"rerank": Translator(_rerank, RerankRequest, list[Rank])}),
    "predict": Api(describe_error, dict.fromkeys((*CLASSIFIERS, "rerank"), _PREDICT)),
}
