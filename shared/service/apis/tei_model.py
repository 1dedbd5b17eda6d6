"""The routes of text-embeddings-inference that describe a model, and run none."""

from itertools import accumulate
from typing import Any

from ... import fields, pipelines
from ...models.tokenizer import Pieces, Tokenizer
from ...pipelines.base import Pipeline, pieces_of
from ...pipelines.embedding.pipeline import Embedding
from ...pipelines.shapes import Shape
from ...pipelines.sparse_embedding.pipeline import SparseEmbedding
from .base import CLASSIFIERS, Api, Translated, Translator, check_options
from .tei import cuts_by_default, describe_error

MODES = (*CLASSIFIERS, "embedding", "sparse_embedding", "rerank")
_TYPES = {"fp32": "float32", "bf16": "bfloat16"}


class TokenizeRequest(Shape):
    inputs: str | list[str]
    add_special_tokens: bool = True
    prompt_name: str | None = None


class Token(Shape):
    """Offsets count the bytes of UTF-8."""

    id: int
    text: str
    special: bool
    start: int | None
    stop: int | None


class Info(Shape):
    model_id: str
    model_sha: str
    model_dtype: str
    model_type: dict[str, dict[str, Any]]
    max_concurrent_requests: int
    max_input_length: int
    max_batch_tokens: int
    max_client_batch_size: int
    auto_truncate: bool
    tokenization_workers: int
    version: str


def _tokenize(body: Any, pipeline: Pipeline[Any, Any]) -> Translated:
    check_options(body, ("inputs",), "add_special_tokens", "prompt_name")
    given = fields.texts(body["inputs"], "inputs", pipeline.limits.texts, pipeline.limits.characters)
    texts = [prompt + text for prompt in [_prompt(body, pipeline)] for text in given]
    has_special = body.get("add_special_tokens") is None or fields.flag(body, "add_special_tokens")
    before, after = _special(pipeline.model.tokenizer) if has_special else ([], [])
    listed, count = [], 0
    for text, pieces in zip(texts, pieces_of(pipeline.model, texts), strict=True):
        pipeline.check_token_count(count := count + len(pieces))
        listed.append([*before, *_ordinary(text, pieces), *after])
    return Translated(lambda: listed)


def _prompt(body: dict[str, Any], pipeline: Pipeline[Any, Any]) -> str:
    if isinstance(pipeline, Embedding | SparseEmbedding):
        return pipeline.prompt_in(body)
    return fields.choice(body, "prompt_name", ()) or ""


def _special(tokenizer: Tokenizer) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Those before a text, and those after it."""
    frame = tokenizer.assemble(Pieces([0], [(0, 0)]))
    rest = {"special": True, "start": None, "stop": None}
    listed = [{"id": number, "text": tokenizer.name_of(number), **rest} for number in frame.ids]
    return listed[: frame.sources.index(0)], listed[frame.sources.index(0) + 1 :]


def _ordinary(text: str, pieces: Pieces) -> list[dict[str, Any]]:
    places = list(accumulate((len(each.encode()) for each in text), initial=0))
    return [
        {"id": number, "text": text[start:end], "special": False, "start": places[start], "stop": places[end]}
        for number, (start, end) in zip(pieces.ids, pieces.offsets, strict=True)
    ]


def _info(_: Any, pipeline: Pipeline[Any, Any]) -> Translated:
    record, spec, limits = pipeline.round.record, pipeline.model.spec, pipeline.limits
    precision = pipeline.model.engine.substitute or spec.precision
    info = Info(
        model_id=record.name,
        model_sha=record.digest,
        model_dtype=_TYPES.get(precision, precision),
        model_type=_model_type(pipeline),
        max_concurrent_requests=limits.queued_bulk,
        max_input_length=spec.max_length,
        max_batch_tokens=limits.tokens,
        max_client_batch_size=limits.texts,
        auto_truncate=cuts_by_default(),
        tokenization_workers=pipeline.config.workers,
        version=record.libraries["roundserve"],
    )
    return Translated(lambda: vars(info))


def _model_type(pipeline: Pipeline[Any, Any]) -> dict[str, dict[str, Any]]:
    if isinstance(pipeline, Embedding):
        return {"embedding": {"pooling": "+".join(pipeline.encoder.stack.pooling).replace("lasttoken", "last_token")}}
    if isinstance(pipeline, SparseEmbedding):
        return {"embedding": {"pooling": "splade"}}
    record = pipeline.round.record
    labels = dict(enumerate(record.interface.labels or pipeline.model.spec.labels))
    names = {
        "id2label": {str(at): each for at, each in labels.items()},
        "label2id": {each: at for at, each in labels.items()},
    }
    return {"reranker" if record.mode == "rerank" else "classifier": names}


_HEALTH = Translator(lambda *_: Translated(lambda: {"status": "Ready"}), None, dict[str, str])
APIS = {
    "tokenize": Api(describe_error, dict.fromkeys(MODES, Translator(_tokenize, TokenizeRequest, list[list[Token]]))),
    "info": Api(describe_error, dict.fromkeys(MODES, Translator(_info, None, Info)), "GET"),
    "health": Api(describe_error, dict.fromkeys(pipelines.MODES, _HEALTH), "GET"),
}
