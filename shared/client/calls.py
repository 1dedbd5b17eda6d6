"""What each method sends, checks and gives. `Client` and `AsyncClient` differ only in how they wait."""

import json
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, fields as fields_of
from typing import Any, Generic, TypeAlias, TypeVar
from urllib.parse import quote

from ..ed25519 import from_jwks
from ..errors import ConfigError
from ..files import json_fault
from ..verification import check_options, verify
from .connections import base_url
from .replies import PartlyRefused, Refused
from .results import Answer, Exchange, Explanation, Prediction, Ranking, Tagged, Verified
from .retries import Attempts

Result = TypeVar("Result", bound=Verified)
Fields: TypeAlias = Mapping[str, Any]
Items: TypeAlias = Iterable[str | Fields]
"""Each is a text, or the fields of its own request."""

_OF_ONE_ITEM = (413, 422)


@dataclass(frozen=True)
class Method(Generic[Result]):
    name: str
    text_field: str
    reply_field: str
    """One that only this kind of task replies with."""
    read: Callable[[Fields, dict[str, Any]], Result]

    def request(self, text: object, fields: Fields) -> dict[str, Any]:
        if not isinstance(text, str):  # with the status that a server would give
            several = f"; use `{self.name}_many`" if isinstance(text, Collection) else ""
            raise Refused(f"`{self.name}` takes one text, not {type(text).__name__}{several}", 422)
        return _with_nonce({**fields, self.text_field: text})

    def requests(self, items: Items, fields: Fields) -> list[dict[str, Any]]:
        if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
            raise ConfigError(f"`{self.name}_many` takes a list, not {type(items).__name__}; use `{self.name}`")
        return [_with_nonce({**fields, **self._own_fields(index, item)}) for index, item in enumerate(items)]

    def _own_fields(self, index: int, item: object) -> Fields:
        if not isinstance(item, str | Mapping):
            raise ConfigError(f"the item at index {index} is {type(item).__name__}; give a text, or a dict of fields")
        return {self.text_field: item} if isinstance(item, str) else item


def _with_nonce(fields: Fields) -> dict[str, Any]:
    """So that no earlier reply can stand in for this one."""
    return {"nonce": secrets.token_hex(16), **fields}


def with_receipt(body: object) -> dict[str, Any]:
    if not isinstance(body, Mapping):
        raise ConfigError(f"`verified` takes a dict of the request's fields, not {type(body).__name__}")
    return _with_nonce({**body, "receipt": True})


def as_json(body: object) -> bytes:
    try:
        return json.dumps(body).encode()
    except (TypeError, ValueError) as error:
        named = body.items() if isinstance(body, dict) else ()
        field = next((f"`{name}`" for name, value in named if not _is_json(value)), "the request")
        advice = "use strings, numbers, lists and dicts"
        raise ConfigError(f"{field} cannot be sent as JSON ({json_fault(error)}); {advice}") from None


def _is_json(value: object) -> bool:
    with suppress(TypeError, ValueError):
        return bool(json.dumps(value))
    return False


def _prediction(reply: Fields, proof: dict[str, Any]) -> Prediction:
    return Prediction(reply["label"], dict(zip(reply["labels"], reply["prob"], strict=True)), **proof)


def _answer(reply: Fields, proof: dict[str, Any]) -> Answer:
    return Answer(reply["text"], reply["start"], reply["end"], reply["prob"], **proof)


def _explanation(reply: Fields, proof: dict[str, Any]) -> Explanation:
    return Explanation(reply["spans"], reply["converged"], **proof)


PREDICT = Method("predict", "hypothesis", "labels", _prediction)
ANSWER = Method("answer", "hypothesis", "start", _answer)
RERANK = Method("rerank", "query", "results", lambda reply, proof: Ranking(reply["results"], **proof))
TAG = Method("tag", "text", "entities", lambda reply, proof: Tagged(reply["entities"], **proof))
EXPLAIN = Method("explain", "hypothesis", "spans", _explanation)


def to_explain(text: object, fields: Fields) -> dict[str, Any]:
    if not isinstance(text, str):
        raise Refused(f"`explain` takes one text, not {type(text).__name__}", 422)
    return with_receipt({**fields, "query" if "documents" in fields else EXPLAIN.text_field: text, "insight": True})


@dataclass(frozen=True)
class Caller:
    url: str
    task: str
    round_id: int | None = None
    _: KW_ONLY
    token: str | None = field(default=None, repr=False)
    secret: str | Sequence[str] | None = field(default=None, repr=False)
    jwks: Mapping[str, Any] | None = field(default=None, repr=False, hash=False)
    model: str | None = None
    timeout: float = 60
    retries: int = 5
    concurrency: int = 16

    def __post_init__(self) -> None:
        for name, least in (("retries", 0), ("concurrency", 1)):
            if not isinstance(value := getattr(self, name), int) or value < least:
                raise ConfigError(f"`{name}` must be a whole number from {least} up, not {value!r}")
        if self.jwks is not None:
            from_jwks(self.jwks)  # before any request is sent

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or a pickle, leaves the connections behind."""
        return {each.name: getattr(self, each.name) for each in fields_of(self)}

    @property
    def _name(self) -> str:
        return self.task if self.round_id is None else f"{self.task}/r{self.round_id}"

    @property
    def _route(self) -> str:
        if not isinstance(self.round_id, str):  # "4" makes a good URL, though no reply can be verified against it
            check_options(task=self.task, round_id=self.round_id)
        return f"{base_url(self.url)}/predictions/{quote(self._name)}"

    def _attempts(self) -> Attempts:
        return Attempts(self._name, self.retries, self.timeout)

    def _exchange(self, request: Fields, reply: Any) -> Exchange:
        verify(
            request, reply, task=self.task, round_id=self.round_id, secret=self.secret, jwks=self.jwks, model=self.model
        )
        return Exchange(request, reply)

    def _verified(self, method: Method[Result], request: Fields, reply: Any) -> Result:
        self._exchange(request, reply)
        if method.reply_field not in reply:
            raise ConfigError(
                f"{self.task} is another kind of task: `predict` classifies, `answer` answers questions, "
                "`rerank` ranks documents and `tag` finds entities"
            )
        truncated = reply.get("truncated", any(each["truncated"] for each in reply.get("results", ())))
        proof = {"request": request, "reply": reply, "round_id": reply["round_id"], "truncated": truncated}
        return method.read(reply, proof)


def of_one_item(refusal: Refused) -> Refused:
    """A refusal that spares the rest of a batch. Any other, such as of the token, is raised and ends it."""
    if refusal.status not in _OF_ONE_ITEM:
        raise refusal
    return refusal


def all_answered(outcomes: Sequence[Result | Refused]) -> list[Result]:
    if refused := [(index, each) for index, each in enumerate(outcomes) if isinstance(each, Refused)]:
        index, first = refused[0]
        message = f"{len(refused)} of {len(outcomes)} items failed, the first at index {index}: {first}"
        error = PartlyRefused(message, first.status)
        error.results = list(outcomes)
        raise error
    return [each for each in outcomes if not isinstance(each, Refused)]
