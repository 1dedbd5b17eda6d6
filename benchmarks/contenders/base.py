"""What the suites need of a contender, whether it is a server or a library. Each has a process of its own."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..client import Reply, post_all
from ..data import chunks
from ..errors import BenchmarkError
from ..processes import Program
from ..stats import Array, Turn

Requests = Sequence[Sequence[str]]


@dataclass(kw_only=True)
class Contender(ABC):
    name: str
    program: Program
    encode: Callable[[Sequence[str]], object]
    decode: Callable[[Any], Sequence[Sequence[float]]]
    warm_up_requests: int = 0
    """How many tiny requests its host needs before it runs at full speed."""
    startup_seconds: float = 0

    @abstractmethod
    def run(self, requests: Requests, clients: int = 1) -> Turn:
        """Answer the requests, each a list of texts, as sent by that many clients at once."""

    def started(self, probe: Callable[[], object]) -> Self:
        """Wait for a first real answer: that, and no health check, is when start-up ends."""
        try:
            self.startup_seconds = self.program.wait_for(probe)
        except BaseException:
            self.program.close()
            raise
        return self

    def _answers(self, replies: Sequence[Any]) -> Array:
        try:
            return np.array([row for reply in replies for row in self.decode(reply)], np.float64)
        except (LookupError, TypeError, ValueError) as error:
            raise BenchmarkError(f"gave a reply of the wrong shape: {error!r}") from error


@dataclass(kw_only=True)
class Served(Contender):
    port: int
    path: str

    def post(self, bodies: Sequence[object], clients: int = 1, stop: threading.Event | None = None) -> list[Reply]:
        return post_all(self.port, self.path, bodies, clients, stop)

    def run(self, requests: Requests, clients: int = 1, stop: threading.Event | None = None) -> Turn:
        replies = self.post([self.encode(texts) for texts in requests], clients, stop)
        return Turn(
            texts=[text for texts in requests[: len(replies)] for text in texts],
            answers=self._answers([reply.body for reply in replies]),
            latencies=[reply.seconds for reply in replies],
            seconds=max(reply.received for reply in replies) - min(reply.sent for reply in replies),
        )


@dataclass(kw_only=True)
class Library(Contender):
    """One of `runners/`, which times its own calls, so that the pipe to it costs nothing."""

    def run(self, requests: Requests, clients: int = 1) -> Turn:
        """One call takes a request from every client, as a server with no overhead would gather them."""
        rounds = chunks(requests, clients)
        calls = [[text for request in waiting for text in request] for waiting in rounds]
        replies, seconds = self.program.ask([self.encode(texts) for texts in calls])
        return Turn(
            texts=[text for texts in calls for text in texts],
            answers=self._answers(replies),
            latencies=[elapsed for waiting, elapsed in zip(rounds, seconds, strict=True) for _ in waiting],
            seconds=sum(seconds),
        )
