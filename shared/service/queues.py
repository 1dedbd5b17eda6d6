"""Slow work runs on a background thread, so that it holds up no small prediction."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import BoundedSemaphore, Event

from ..archive.protocol import Pending, Response
from ..errors import Overloaded
from ..models.cancellation import cancelled_by


class BackgroundQueue:
    """First come, first served, with a bound on how many may wait."""

    def __init__(self, name: str, capacity: int) -> None:
        self._name = name
        self._places = BoundedSemaphore(capacity)
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix=name)

    def submit(self, work: Callable[[], Response]) -> Pending:
        if not self._places.acquire(blocking=False):
            raise Overloaded(f"the {self._name} queue is full; try again shortly")
        stop = Event()

        def run() -> Response:
            with cancelled_by(stop):
                return work()

        future = self._thread.submit(run)
        future.add_done_callback(lambda _: self._places.release())
        return Pending(future, stop)
