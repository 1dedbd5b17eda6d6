"""Tells a worker that is stuck from one that is only busy."""

import asyncio
from contextlib import suppress
from typing import Protocol

import psutil

_STOPPED_SECONDS = 15
"""For a worker that a signal has stopped. One that sleeps gets the whole timeout: a handler may wait on a service."""
_SLOW_WORK_TIMEOUTS = 30
"""How many timeouts one insight or large request may take, from when it is the oldest."""


class Watched(Protocol):
    pid: int
    heard: int
    """How many messages have come from it."""

    def ping(self) -> None: ...

    def oldest(self) -> int | None:
        """The key of the request that has been open longest."""


class Watchdog:
    """It counts its own ticks and not the clock, so that a machine that was suspended loses no worker."""

    def __init__(self, worker: Watched, timeout: int) -> None:
        self._worker, self._timeout = worker, timeout
        self._heard, self._oldest = -1, worker.oldest()
        self._silent = self._stopped = self._waited = 0

    @property
    def is_responsive(self) -> bool:
        """False well before it is given up, so that requests and load balancers go elsewhere."""
        return self._silent < max(self._timeout / 4, 1) and self._stopped < _STOPPED_SECONDS / 5

    async def until_stuck(self) -> str:
        """Returns why it counts as stuck."""
        while not (cause := self.tick()):
            await asyncio.sleep(1)
        return cause

    def tick(self) -> str | None:
        worker = self._worker
        is_silent, oldest = worker.heard == self._heard, worker.oldest()
        self._silent = self._silent + 1 if is_silent else 0
        self._stopped = self._stopped + 1 if is_silent and self._is_stopped() else 0
        self._waited = self._waited + 1 if oldest is not None and oldest == self._oldest else 0
        self._heard, self._oldest = worker.heard, oldest
        worker.ping()
        if self._stopped >= _STOPPED_SECONDS:
            return f"it has not run for {self._stopped} s"
        if self._silent >= self._timeout:
            return f"it has not answered for {self._silent} s, which is default_response_timeout"
        if self._waited >= _SLOW_WORK_TIMEOUTS * self._timeout:
            return f"it has spent {self._waited} s on one request"
        return None

    def _is_stopped(self) -> bool:
        with suppress(psutil.Error):
            return psutil.Process(self._worker.pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        return False
