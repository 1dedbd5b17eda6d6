"""The client for plain functions and threads."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, Self

from ..errors import ServerError
from .calls import (
    ANSWER,
    EXPLAIN,
    PREDICT,
    RERANK,
    TAG,
    Caller,
    Fields,
    Items,
    Method,
    Result,
    all_answered,
    as_json,
    of_one_item,
    to_explain,
    with_receipt,
)
from .connections import Connections
from .replies import Refused
from .results import Answer, Exchange, Explanation, Prediction, Ranking, Tagged


class Client(Caller):
    """One task of a server. Without `round_id` it calls the current round, and accepts any.

    Without `secret` or `jwks`, keys are looked up as the server does. `model` is the digest to insist on.
    A ``_many`` method sends a signed request for each item, `concurrency` at a time, and keeps their order.
    """

    def predict(self, text: str, /, **fields: Any) -> Prediction:
        """Classify. `fields` join the signed request: ``context``, ``candidate_labels``, or an id of your own."""
        return self._one(PREDICT, text, fields)

    def answer(self, question: str, /, context: str, **fields: Any) -> Answer:
        """Find the answer in `context`."""
        return self._one(ANSWER, question, {**fields, "context": context})

    def rerank(self, query: str, /, documents: Sequence[str], **fields: Any) -> Ranking:
        return self._one(RERANK, query, {**fields, "documents": documents})

    def tag(self, text: str, /, **fields: Any) -> Tagged:
        """Find the entities, with a round of token classification."""
        return self._one(TAG, text, fields)

    def explain(self, text: str, /, **fields: Any) -> Explanation:
        """Which words moved the answer. `fields` are as for the prediction, with ``target`` and ``method``."""
        request = to_explain(text, fields)
        return self._verified(EXPLAIN, request, self.unverified(request))

    def predict_many(self, texts: Items, /, **fields: Any) -> list[Prediction]:
        return self._many(PREDICT, texts, fields)

    def answer_many(self, questions: Items, /, **fields: Any) -> list[Answer]:
        return self._many(ANSWER, questions, fields)

    def rerank_many(self, queries: Items, /, **fields: Any) -> list[Ranking]:
        return self._many(RERANK, queries, fields)

    def tag_many(self, texts: Items, /, **fields: Any) -> list[Tagged]:
        return self._many(TAG, texts, fields)

    def verified(self, body: Fields) -> Exchange:
        """Any request, with a receipt: for insights, bulk requests, embeddings and links."""
        request = with_receipt(body)
        return self._exchange(request, self.unverified(request))

    def unverified(self, body: Any) -> Any:
        """The parsed reply, where no proof is needed."""
        content, attempts = as_json(body), self._attempts()
        while True:
            try:
                return attempts.read(self._connections.send("POST", self.token, content))
            except ServerError as error:
                time.sleep(attempts.pause_after(error))

    def close(self) -> None:
        """Hang up now, rather than when the client is collected. A later call connects again."""
        self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _connections(self) -> Connections:
        return Connections(self._route, self.timeout)

    def _one(self, method: Method[Result], text: str, fields: Fields) -> Result:
        request = method.request(text, fields)
        return self._verified(method, request, self.unverified(request))

    def _many(self, method: Method[Result], items: Items, fields: Fields) -> list[Result]:
        def outcome(request: Fields) -> Result | Refused:
            try:
                return self._verified(method, request, self.unverified(request))
            except Refused as refusal:
                return of_one_item(refusal)

        with ThreadPoolExecutor(self.concurrency) as threads:
            return all_answered(list(threads.map(outcome, method.requests(items, fields))))
