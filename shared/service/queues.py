"""Slow work runs on a background thread, so that it holds up no small prediction."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import BoundedSemaphore, Event
from typing import Self

from ..archive.protocol import Response
from ..errors import Overloaded
from ..models.cancellation import cancelled_by


@dataclass(frozen=True)
class PendingResponse:
    """A response that is ready, or will be."""

    future: Future[Response]
    _stop: Event = field(default_factory=Event)

    @classmethod
    def ready(cls, response: Response) -> Self:
        future: Future[Response] = Future()
        future.set_result(response)
        return cls(future)

    def cancel(self) -> None:
        """The client has gone: drop the work if it waits, and stop it soon if it runs."""
        self._stop.set()
        self.future.cancel()


class BackgroundQueue:
    """First come, first served, with a bound on how many may wait."""

    def __init__(self, name: str, capacity: int) -> None:
        self._name = name
        self._places = BoundedSemaphore(capacity)
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix=name)

    def submit(self, work: Callable[[], Response]) -> PendingResponse:
        if not self._places.acquire(blocking=False):
            raise Overloaded(f"the {self._name} queue is full; try again shortly")
        stop = Event()

        def run() -> Response:
            with cancelled_by(stop):
                return work()

        future = self._thread.submit(run)
        future.add_done_callback(lambda _: self._places.release())
        return PendingResponse(future, stop)
