"""Each task in the shape that Hugging Face's ``InferenceClient`` sends and parses."""

from typing import Any

from ... import fields
from ...errors import RequestError
from ...pipelines import sequence_classification, token_classification, zero_shot
from ...pipelines.base import Job, Pipeline, Reply
from ...pipelines.embedding.pipeline import Embedding
from ...pipelines.question_answering.pipeline import QuestionAnswering
from ...pipelines.sequence_classification import LabelScore
from ...pipelines.shapes import Shape
from ...pipelines.token_classification import EntityGroup
from . import tei
from .base import CLASSIFIERS, Api, Translated, Translator, check_options, object_at, require_usual

PATH = "hf"


class Question(Shape):
    question: str
    context: str


class AnswerParameters(Shape):
    handle_impossible_answer: bool | None = None
    max_answer_len: int | None = None


class QuestionRequest(Shape):
    inputs: Question
    parameters: AnswerParameters | None = None


class Answer(Shape):
    answer: str
    score: float
    start: int
    end: int


def _bulk(body: Any, pipeline: Pipeline[Any, Any]) -> Job:
    check_options(body, ("inputs",), "parameters")
    job: Job = pipeline.parse({name: body.get(name) for name in ("inputs", "parameters")}, False)
    return job


def _classify(body: Any, pipeline: Pipeline[Any, Any]) -> Translated:
    job = _bulk(body, pipeline)
    for each in fields.one_or_many(body["inputs"], "inputs", pipeline.limits.texts).values():
        if isinstance(each, dict):
            check_options(each, ("text",), "text_pair")
    return Translated(lambda reply: list(map(tei.best_first, reply)), job)


def _try_labels(body: Any, pipeline: Pipeline[Any, Any]) -> Translated:
    def write(reply: Reply) -> Reply:
        if isinstance(reply, list):
            return list(map(write, reply))
        return [{"label": label, "score": score} for label, score in zip(reply["labels"], reply["scores"], strict=True)]

    return Translated(write, _bulk(body, pipeline))


def _tag(body: Any, pipeline: Pipeline[Any, Any]) -> Translated:
    return Translated(list, _bulk(body, pipeline))


def _answer(body: Any, pipeline: QuestionAnswering) -> Translated:
    check_options(body, ("inputs",), "parameters")
    check_options(inputs := object_at(body, "inputs"), ("question", "context"))
    parameters = fields.parameters(body, ("handle_impossible_answer", "max_answer_len", "top_k", "align_to_words"))
    require_usual(parameters, top_k=1, align_to_words=False)
    job = pipeline.parse(inputs, False)
    job.longest = fields.count(parameters, "max_answer_len") or job.longest
    if parameters.get("handle_impossible_answer") is not None:
        job.may_abstain = fields.flag(parameters, "handle_impossible_answer")
    names = {"answer": "text", "score": "prob", "start": "start", "end": "end"}
    return Translated(lambda reply: {theirs: reply[ours] for theirs, ours in names.items()}, job)


def _embed(body: Any, pipeline: Embedding) -> Translated:
    """Feature extraction and sentence similarity come to the same URL."""
    fields.check_fields(body, ["inputs"])
    if isinstance(body["inputs"], dict):
        return tei.similarity(body, pipeline, cuts=True)
    known = (*tei.EMBEDDING_OPTIONS, "encoding_format")
    check_options(body, ("inputs",), "parameters", *known)
    options = body | dict(fields.parameters(body, known))
    require_usual(options, encoding_format="float")
    texts = fields.texts(body["inputs"], "inputs", pipeline.limits.texts, pipeline.limits.characters)
    rows = slice(None) if isinstance(body["inputs"], list) else 0
    job = tei.embedding_job(texts, options, pipeline, cuts=True)
    return Translated(lambda reply: reply["sentence_embeddings"][rows], job)


def _describe_error(error: RequestError) -> tuple[int, Reply]:
    """The client reads "error". The rest is for an endpoint's handler to raise."""
    return 400 if error.status == 422 else error.status, {"error": str(error), **error.as_json()}


_TRANSLATORS = {
    **dict.fromkeys(
        (*CLASSIFIERS, "rerank"), Translator(_classify, sequence_classification.Bulk, list[list[LabelScore]])
    ),
    "zero_shot": Translator(_try_labels, zero_shot.Bulk, list[LabelScore] | list[list[LabelScore]]),
    "token_classification": Translator(_tag, token_classification.Bulk, list[EntityGroup] | list[list[EntityGroup]]),
    "question_answering": Translator(_answer, QuestionRequest, Answer),
    "embedding": Translator(_embed, tei.EmbedRequest | tei.SimilarityRequest, list[float] | list[list[float]]),
}
APIS = {PATH: Api(_describe_error, _TRANSLATORS)}
