"""Lets long work stop soon after its client has gone, with no flag passed through every call."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_stop: ContextVar[Event | None] = ContextVar("stop", default=None)


class Cancelled(Exception):
    """Nobody waits for this work any more."""


@contextmanager
def cancelled_by(stop: Event) -> Iterator[None]:
    """Within the block, and on this thread, `raise_if_cancelled` raises once `stop` is set."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


def raise_if_cancelled() -> None:
    """Call between the slices of long work."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise Cancelled
