"""A client that verifies what it gets. Like `verify`, it needs only the standard library and rfc8785."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from .errors import ConfigError, ServerError
from .verification import verify


class Refused(ServerError):
    """The server answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True, kw_only=True)
class Verified:
    """Keep `request` and `reply` to prove the result later."""

    round_id: int
    truncated: bool
    request: Mapping[str, Any] = field(repr=False)
    reply: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Prediction(Verified):
    label: str
    prob: dict[str, float]


@dataclass(frozen=True)
class Answer(Verified):
    text: str
    start: int
    end: int
    prob: float


@dataclass(frozen=True)
class Ranking(Verified):
    results: list[dict[str, Any]]
    """Each document's ``index``, ``score`` and ``truncated``, best first."""


@dataclass(frozen=True)
class Tagged(Verified):
    entities: list[dict[str, Any]]
    """Each one's ``start``, ``end``, ``text``, ``label`` and ``score``."""


@dataclass(frozen=True)
class Client:
    """One task of a server. Without `round_id` it calls the current round, and accepts any.

    Without `secret`, secrets are looked up as the server does. `model` is the digest to insist on.
    """

    url: str
    task: str
    round_id: int | None = None
    _: KW_ONLY
    token: str | None = field(default=None, repr=False)
    secret: str | Sequence[str] | None = field(default=None, repr=False)
    model: str | None = None
    timeout: float = 60

    def predict(self, text: str, /, **fields: Any) -> Prediction:
        """Classify. `fields` join the signed request: ``context``, ``candidate_labels``, or an id of your own."""
        reply, proof = self._signed({**fields, "hypothesis": text}, "labels")
        return Prediction(reply["label"], dict(zip(reply["labels"], reply["prob"], strict=True)), **proof)

    def answer(self, question: str, /, context: str, **fields: Any) -> Answer:
        """Find the answer in `context`."""
        reply, proof = self._signed({**fields, "hypothesis": question, "context": context}, "start")
        return Answer(reply["text"], reply["start"], reply["end"], reply["prob"], **proof)

    def rerank(self, query: str, /, documents: Sequence[str], **fields: Any) -> Ranking:
        reply, proof = self._signed({**fields, "query": query, "documents": documents}, "results")
        return Ranking(reply["results"], **proof)

    def tag(self, text: str, /, **fields: Any) -> Tagged:
        """Find the entities, with a round of token classification."""
        reply, proof = self._signed({**fields, "text": text}, "entities")
        return Tagged(reply["entities"], **proof)

    def unverified(self, body: Any) -> Any:
        """The parsed reply, for what no server signs: insights, bulk requests, embeddings and links."""
        name = self.task if self.round_id is None else f"{self.task}/r{self.round_id}"
        url = f"{base_url(self.url)}/predictions/{quote(name)}"
        return parse_reply(name, *call("POST", url, self.token, json.dumps(body).encode(), self.timeout))

    def _signed(self, fields: dict[str, Any], expected_field: str) -> tuple[Mapping[str, Any], dict[str, Any]]:
        request = {"nonce": secrets.token_hex(16), **fields}  # so that no earlier reply can stand in for this one
        reply = self.unverified(request)
        verify(request, reply, task=self.task, round_id=self.round_id, secret=self.secret, model=self.model)
        if expected_field not in reply:
            raise ConfigError(
                f"{self.task} is another kind of task: `predict` classifies, `answer` answers questions, "
                "`rerank` ranks documents and `tag` finds entities"
            )
        truncated = reply.get("truncated", any(each["truncated"] for each in reply.get("results", ())))
        return reply, {"request": request, "reply": reply, "round_id": reply["round_id"], "truncated": truncated}


def base_url(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ConfigError(f"the URL must start with http:// or https://, as in http://127.0.0.1:8080: {url}")
    try:
        parts = urlsplit(url)
        # Reading the port checks its range; the resolver would wrap 73616 round to 8080.
        usable = parts.port != 0 and (parts.hostname or "").encode("idna") and parts.path.isascii()
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError(f"{url!r} has no valid host, port or path; write it as in http://127.0.0.1:8080")
    return url.rstrip("/")


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def call(method: str, url: str, token: str | None, body: bytes | None, timeout: float) -> tuple[int, bytes]:
    """One HTTP exchange. Neither a proxy from the environment nor a redirect's target gets the token or the text."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    if body is not None:  # given this header, TorchServe's management API ignores the query
        headers["Content-Type"] = "application/json"
    if token and not (token.isascii() and token.isprintable()):  # http.client's own error would quote it
        raise ConfigError("the token holds a line break or another character that no token has")
    opener = build_opener(ProxyHandler({}), _NoRedirects)
    try:
        with opener.open(Request(url, body, headers, method=method), timeout=timeout) as response:
            return response.status, response.read()
    except HTTPError as error:
        with error:
            return error.code, error.read()
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise ServerError(f"no answer from {url} ({cause}); is `roundserve serve` running?") from None


def parse_reply(name: str, status: int, reply: bytes) -> Any:
    """The JSON value of a round's reply, or Refused with the server's own message."""
    if status == 200:
        try:
            value = json.loads(reply)
        except ValueError:
            raise ServerError(f"{name} did not answer with JSON: {message_of(reply)}") from None
        if not (isinstance(value, dict) and value.keys() == {"code", "type", "message"}):
            return value
        status = value["code"]  # a slow request that failed after its status was sent
    raise Refused(f"{name} answered {status}: {message_of(reply)}", status)


def message_of(reply: bytes) -> str:
    """An error's message, as one line that is safe to print or log."""
    try:
        message = str(json.loads(reply)["message"])
    except (ValueError, KeyError, TypeError):
        message = reply[:300].decode(errors="replace")
    return message if message.isprintable() else repr(message)
