"""What a replica shows its own watchdog. Ray's health check alone would pass while the model's thread hangs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count


class Progress:
    """An `asgi.watchdog.Watched`, used from the replica's event loop."""

    def __init__(self) -> None:
        self.pid, self.heard = os.getpid(), 0
        self._is_in_batch = False
        self._keys = count()
        self._open: list[int] = []

    def ping(self) -> None:
        self.heard += not self._is_in_batch

    def oldest(self) -> int | None:
        return next(iter(self._open), None)

    @contextmanager
    def batch(self) -> Iterator[None]:
        self._is_in_batch = True
        try:
            yield
        finally:
            self._is_in_batch = False
            self.heard += 1

    @contextmanager
    def request(self) -> Iterator[None]:
        self._open.append(key := next(self._keys))
        try:
            yield
        finally:
            self._open.remove(key)
