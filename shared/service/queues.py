"""Slow work runs on a background thread, so that it holds up no small prediction."""

import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import BoundedSemaphore

from ..archive.protocol import Pending, Response
from ..errors import Overloaded
from ..models.cancellation import Cancelled, cancelled_by
from ..models.priority import move_to_background


class BackgroundQueue:
    """First come, first served, with a bound on how many may wait."""

    def __init__(self, name: str, capacity: int, *, gives_way: bool = True) -> None:
        self._name = name
        self._places = BoundedSemaphore(capacity)
        self.thread = ThreadPoolExecutor(1, name, initializer=move_to_background if gives_way else None)

    def submit(self, pending: Pending, work: Callable[[], Response | None]) -> None:
        """`work` gives the response, or None if it has handed `pending` on. It raises nothing but `Cancelled`."""
        if not self._places.acquire(blocking=False):
            raise Overloaded(f"the {self._name} queue is full; try again shortly")

        def run() -> Response | None:
            with cancelled_by(pending.stop):
                return work()

        def end(done: Future[Response | None]) -> None:
            self._places.release()
            with suppress(CancelledError, Cancelled, InvalidStateError):  # its client has gone
                if response := done.result():
                    pending.future.set_result(response)

        task = self.thread.submit(run)
        task.add_done_callback(end)
        pending.future.add_done_callback(partial(_cancel, weakref.ref(task)))


def _cancel(task: "weakref.ref[Future[Response | None]]", _: object) -> None:
    """The reference is weak, or a large reply would lie in a cycle until the next garbage collection."""
    if found := task():
        found.cancel()
