"""A candidate that runs the requests which the current round has answered."""

import asyncio

from ...archive.protocol import Request
from ...errors import RequestError
from ...service.metrics import NOT_SHADOWED, SHADOWED
from ...service.recording import Exchange, Outbox, answer_of, size_of
from .catalog import ServedRound
from .metrics import Metrics

_MOST_OPEN = 64
_MOST_BYTES = 32 * 2**20
_DRAIN_SECONDS = 5


class Shadow:
    def __init__(self, candidate: ServedRound, metrics: Metrics, outbox: Outbox) -> None:
        self._candidate, self._metrics, self._outbox = candidate, metrics, outbox
        self._labels = {"task": candidate.task, "round": candidate.version}
        self._open: dict[asyncio.Task[None], int] = {}
        """With the bytes that each holds."""

    def follow(self, request: Request, exchange: Exchange) -> None:
        size = size_of(exchange)
        if request.route.path not in self._candidate.record.interface.schemas:
            self._drop("no_route")
        elif len(self._open) >= _MOST_OPEN or sum(self._open.values()) + size > _MOST_BYTES:
            self._drop("behind")
        else:
            self._open[task := asyncio.create_task(self._run(request, exchange))] = size
            task.add_done_callback(self._end)

    async def stop(self) -> None:
        if self._open:
            _, late = await asyncio.wait(self._open, timeout=_DRAIN_SECONDS)
            for task in late:
                task.cancel()
        await self._candidate.stop()

    async def _run(self, request: Request, exchange: Exchange) -> None:
        try:
            response = await self._candidate.answer(request)
        except RequestError:
            self._drop("no_worker")
            return
        if response.status == 503:  # one of the round's own queues is full
            self._drop("behind")
            return
        self._metrics.add(SHADOWED, 1, self._labels | {"status": str(response.status)})
        self._outbox.put({**exchange, "shadow": answer_of(self._candidate.record, response)})

    def _end(self, task: asyncio.Task[None]) -> None:
        del self._open[task]
        if task.cancelled():
            self._drop("behind")

    def _drop(self, reason: str) -> None:
        self._metrics.add(NOT_SHADOWED, 1, self._labels | {"reason": reason})
