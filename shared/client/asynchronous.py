"""The client for asyncio."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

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
from .replies import Refused
from .results import Answer, Exchange, Explanation, Prediction, Ranking, Tagged

if TYPE_CHECKING:
    from .async_connections import AsyncConnections


class AsyncClient(Caller):
    """`Client`, with methods to await. However many tasks share it, `concurrency` requests are open at a time."""

    _opened: "AsyncConnections | None" = None

    async def predict(self, text: str, /, **fields: Any) -> Prediction:
        return await self._one(PREDICT, text, fields)

    async def answer(self, question: str, /, context: str, **fields: Any) -> Answer:
        return await self._one(ANSWER, question, {**fields, "context": context})

    async def rerank(self, query: str, /, documents: Sequence[str], **fields: Any) -> Ranking:
        return await self._one(RERANK, query, {**fields, "documents": documents})

    async def tag(self, text: str, /, **fields: Any) -> Tagged:
        return await self._one(TAG, text, fields)

    async def explain(self, text: str, /, **fields: Any) -> Explanation:
        request = to_explain(text, fields)
        return self._verified(EXPLAIN, request, await self.unverified(request))

    async def predict_many(self, texts: Items, /, **fields: Any) -> list[Prediction]:
        return await self._many(PREDICT, texts, fields)

    async def answer_many(self, questions: Items, /, **fields: Any) -> list[Answer]:
        return await self._many(ANSWER, questions, fields)

    async def rerank_many(self, queries: Items, /, **fields: Any) -> list[Ranking]:
        return await self._many(RERANK, queries, fields)

    async def tag_many(self, texts: Items, /, **fields: Any) -> list[Tagged]:
        return await self._many(TAG, texts, fields)

    async def verified(self, body: Fields) -> Exchange:
        request = with_receipt(body)
        return self._exchange(request, await self.unverified(request))

    async def unverified(self, body: Any) -> Any:
        connections = self._connections()
        async with connections.places:  # held through the pauses, or others would press on a busy server instead
            content, attempts = as_json(body), self._attempts()
            while True:
                try:
                    return attempts.read(await connections.post(self.token, content))
                except ServerError as error:
                    await asyncio.sleep(attempts.pause_after(error))

    async def aclose(self) -> None:
        """Hang up, before the event loop ends. A later call connects again."""
        await self._connections().close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _connections(self) -> "AsyncConnections":
        opened = self._opened
        if opened is None or opened.loop is not asyncio.get_running_loop():
            from .async_connections import AsyncConnections

            opened = AsyncConnections(self._route, self.timeout, self.concurrency)
            object.__setattr__(self, "_opened", opened)
        return opened

    async def _one(self, method: Method[Result], text: str, fields: Fields) -> Result:
        request = method.request(text, fields)
        return self._verified(method, request, await self.unverified(request))

    async def _many(self, method: Method[Result], items: Items, fields: Fields) -> list[Result]:
        async def outcome(request: Fields) -> Result | Refused:
            try:
                return self._verified(method, request, await self.unverified(request))
            except Refused as refusal:
                return of_one_item(refusal)

        requests = method.requests(items, fields)
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(outcome(each)) for each in requests]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return all_answered([each.result() for each in tasks])
