"""OpenAI's embeddings, moderations and list of models."""

import base64
import uuid
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from ... import fields, pipelines
from ...errors import InvalidField, RequestError
from ...pipelines.base import Pipeline, Reply
from ...pipelines.embedding import pipeline as embedding
from ...pipelines.sequence_classification.labels import harmless_by_name
from ...pipelines.sequence_classification.pipeline import Classification
from ...pipelines.shapes import Shape
from .base import Api, Translated, Translator, check_options, model_in

_MOST_TOKENS = 600_000
"""OpenAI takes 300,000 of its own, and a small vocabulary makes more tokens of the same text."""


class EmbeddingRequest(Shape):
    input: str | list[str]
    model: str | None = None
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None
    prompt_name: str | None = None


class Embedding(Shape):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str
    truncated: bool = False


class EmbeddingList(Shape):
    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: dict[str, int]


class TextPart(Shape):
    type: Literal["text"]
    text: str


class ModerationRequest(Shape):
    input: str | list[str] | list[TextPart]
    model: str | None = None


class Moderation(Shape):
    flagged: bool
    categories: dict[str, bool]
    category_scores: dict[str, float]
    category_applied_input_types: dict[str, list[str]]
    truncated: bool = False


class Moderations(Shape):
    id: str
    model: str
    results: list[Moderation]


class ModelList(Shape):
    object: Literal["list"]
    data: list[dict[str, str | int]]


def _embeddings(body: Any, pipeline: embedding.Embedding) -> Translated:
    body, limits = {"input": body} if isinstance(body, str) else body, pipeline.limits_for(_MOST_TOKENS)
    fields.check_fields(body, ["input"])
    _refuse_token_ids(body["input"])
    model = model_in(body, pipeline.round.record.name)
    is_base64 = fields.choice(body, "encoding_format", ("float", "base64")) == "base64"
    texts = fields.texts(body["input"], "input", limits.texts, limits.characters)
    job = pipeline.parsing(limits=limits).parse(body | {"sentences": texts}, False)

    def write(reply: Reply) -> Reply:
        vectors = reply["sentence_embeddings"]
        rows = [base64.b64encode(row).decode() for row in vectors.astype("<f4")] if is_base64 else vectors
        data = [
            {"object": "embedding", "index": index, "embedding": row, **_if_cut(reply["truncated"][index])}
            for index, row in enumerate(rows)
        ]
        usage = {"prompt_tokens": job.size, "total_tokens": job.size}
        return {"object": "list", "data": data, "model": model, "usage": usage}

    return Translated(write, job)


def _if_cut(is_cut: bool) -> dict[str, bool]:
    return {"truncated": True} if is_cut else {}


def _moderations(body: Any, pipeline: Classification) -> Translated:
    check_options(body, ("input",))
    model, harms, limits = model_in(body, pipeline.round.record.name), _harms(pipeline), pipeline.limits
    texts = fields.texts(_joined(body["input"]), "input", limits.texts, limits.characters)
    job = pipeline.parse({"inputs": texts}, False)

    def result(scores: list[dict[str, Any]], label: str, is_cut: bool) -> Reply:
        flags = {each["label"]: each["label"] in harms and _holds(each, harms[each["label"]], label) for each in scores}
        return {
            "flagged": any(flags.values()),
            "categories": flags,
            "category_scores": {each["label"]: each["score"] for each in scores},
            "category_applied_input_types": {name: ["text"] for name in flags},
            **_if_cut(is_cut),
        }

    def write(reply: Reply) -> Reply:
        cut = (text.windows[0].truncated for text in job.encoded)
        return {
            "id": f"modr-{uuid.uuid4().hex}",
            "model": model,
            "results": list(map(result, reply, job.predicted, cut)),
        }

    return Translated(write, job)


def _harms(pipeline: Classification) -> Mapping[str, float | None]:
    """The labels that flag a text, each with its threshold if it has one."""
    labels, named, thresholds = pipeline.labels, pipeline.settings.harmless_labels, pipeline.decider.thresholds
    harmless = harmless_by_name(labels.names) if named is None else named
    spared = {labels.named_by("harmless_labels", name) for name in harmless}
    harms = {at: name for at, name in enumerate(labels.names) if at not in spared}
    if found := {name: thresholds[at] for at, name in harms.items() if at in thresholds}:
        return found
    if pipeline.decider.function != "softmax" or not (harms and spared):
        raise InvalidField(
            f"{pipeline.round.record.name} does not say which of its labels {labels.names} flag a text; in its "
            "setup_config.json, list the others in 'harmless_labels', or give each of those a value under 'thresholds'"
        )
    return dict.fromkeys(harms.values())


def _holds(entry: dict[str, Any], threshold: float | None, label: str) -> bool:
    return bool(entry["label"] == label if threshold is None else entry.get("passed", entry["score"] >= threshold))


def _joined(value: Any) -> Any:
    """A list of parts is one input."""
    if not (isinstance(value, list) and any(isinstance(each, dict) for each in value)):
        return value
    if not all(
        isinstance(each, dict) and each.get("type") == "text" and isinstance(each.get("text"), str) for each in value
    ):
        raise InvalidField('each part of "input" must be {"type": "text", "text": ...}; this model reads no images')
    return "\n".join(each["text"] for each in value)


def model_list(names: Iterable[str]) -> Reply:
    """An archive holds no date, so that its bytes depend on its inputs alone."""
    data = [{"id": name, "object": "model", "created": 0, "owned_by": "roundserve"} for name in names]
    return {"object": "list", "data": data}


def _models(_: Any, pipeline: Pipeline[Any, Any]) -> Translated:
    return Translated(lambda: model_list([pipeline.round.record.name]))


def _describe_error(error: RequestError) -> tuple[int, Reply]:
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return error.status, {"error": {"message": str(error), "type": kind, "param": None, "code": type(error).__name__}}


def _with_openais_status(error: RequestError) -> tuple[int, Reply]:
    status, body = _describe_error(error)
    return 400 if status in (413, 422) else status, body


def _refuse_token_ids(value: Any) -> None:
    while isinstance(value, list) and value:
        value = value[0]
        if type(value) is int:
            raise InvalidField(
                '"input" holds token ids, which mean other words to this model; send text '
                "(in LangChain, set check_embedding_ctx_length=False)"
            )


_MODERATIONS = Translator(_moderations, ModerationRequest, Moderations)
APIS = {
    "v1/embeddings": Api(
        _describe_error, {"embedding": Translator(_embeddings, EmbeddingRequest, EmbeddingList)}, takes_plain_text=True
    ),
    "v1/moderations": Api(_with_openais_status, {"sequence_classification": _MODERATIONS}),
    "v1/models": Api(_describe_error, dict.fromkeys(pipelines.MODES, Translator(_models, None, ModelList)), "GET"),
}
