"""OpenAI's embeddings API."""

import base64
from collections.abc import Callable
from typing import Any, Literal

from ... import fields
from ...errors import InvalidField, RequestError
from ...pipelines.base import Job, Reply, Round
from ...pipelines.shapes import Shape
from .base import Api

_LONGEST_MODEL_NAME = 1000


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


class EmbeddingList(Shape):
    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: dict[str, int]


def _embeddings(body: Any, round: Round) -> tuple[Any, Callable[[Job, Reply], Reply]]:
    body, limits = {"input": body} if isinstance(body, str) else body, round.config.limits
    fields.check_fields(body, ["input"])
    _refuse_token_ids(body["input"])
    model = round.record.name if body.get("model") is None else body["model"]  # only echoed: the URL picks the round
    fields.text(model, "model", _LONGEST_MODEL_NAME, may_be_blank=True)
    is_base64 = fields.choice(body, "encoding_format", ("float", "base64")) == "base64"

    def translate_reply(job: Job, reply: Reply) -> Reply:
        vectors = reply["sentence_embeddings"]
        rows = [base64.b64encode(row).decode() for row in vectors.astype("<f4")] if is_base64 else vectors
        data = [{"object": "embedding", "index": index, "embedding": row} for index, row in enumerate(rows)]
        usage = {"prompt_tokens": job.size, "total_tokens": job.size}
        return {"object": "list", "data": data, "model": model, "usage": usage}

    return body | {"sentences": fields.texts(body["input"], "input", limits.texts, limits.characters)}, translate_reply


def _describe_error(error: RequestError) -> Reply:
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return {"error": {"message": str(error), "type": kind, "param": None, "code": type(error).__name__}}


def _refuse_token_ids(value: Any) -> None:
    while isinstance(value, list) and value:
        value = value[0]
        if type(value) is int:
            raise InvalidField(
                '"input" holds token ids, which mean other words to this model; send text '
                "(in LangChain, set check_embedding_ctx_length=False)"
            )


EMBEDDINGS = Api(
    mode="embedding",
    request=EmbeddingRequest,
    reply=EmbeddingList,
    translate=_embeddings,
    describe_error=_describe_error,
)
