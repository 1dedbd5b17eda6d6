"""The shapes of OpenAI's embeddings API."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ... import fields
from ...errors import InvalidField, RequestError
from ...tokens import Floats

PATH = "v1/embeddings"
_LONGEST_MODEL_NAME = 1000


@dataclass(frozen=True)
class Format:
    """How a request wants its reply."""

    model: str
    """Only echoed: the URL chooses the round."""
    is_base64: bool

    @classmethod
    def parse(cls, body: Mapping[str, Any], round_name: str) -> Self:
        _refuse_token_ids(body["input"])
        model = round_name if body.get("model") is None else body["model"]
        return cls(
            fields.text(model, "model", _LONGEST_MODEL_NAME, may_be_blank=True),
            fields.choice(body, "encoding_format", ("float", "base64")) == "base64",
        )

    def reply(self, vectors: Floats, tokens: int) -> dict[str, Any]:
        rows = [base64.b64encode(row).decode() for row in vectors.astype("<f4")] if self.is_base64 else vectors
        return {
            "object": "list",
            "data": [{"object": "embedding", "index": index, "embedding": row} for index, row in enumerate(rows)],
            "model": self.model,
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }


def describe_error(error: RequestError) -> dict[str, Any]:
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
