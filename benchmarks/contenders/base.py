"""What the suites need of a contender, whether it is a server or a library in this process."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..client import Reply, post_all
from ..data import chunks
from ..errors import BenchmarkError
from ..processes import Server
from ..stats import Array, Pass

Requests = Sequence[Sequence[str]]


@dataclass(kw_only=True)
class Contender(ABC):
    name: str
    precision: str = "fp32"
    # A slow contender gets a share of the requests, or it would take most of the run.
    request_share: float = 1

    @abstractmethod
    def run(self, requests: Requests, clients: int = 1) -> Pass:
        """Answer the requests, each a list of texts, as sent by that many clients at once."""


@dataclass(kw_only=True)
class ServedRound(Contender):
    server: Server
    path: str
    encode: Callable[[Sequence[str]], object]
    decode: Callable[[Any], Sequence[Sequence[float]]]
    startup_seconds: float = 0

    def started(self) -> "ServedRound":
        """Wait for a first real answer: that, and no health check, is when start-up ends."""
        try:
            self.startup_seconds = self.server.wait_for(self.probe)
        except BaseException:
            self.server.stop()
            raise
        return self

    def probe(self) -> None:
        self.run([["Is anybody there?"]])

    def post(self, bodies: Sequence[object]) -> list[Reply]:
        return post_all(self.server.port, self.path, bodies)

    def run(self, requests: Requests, clients: int = 1, stop: threading.Event | None = None) -> Pass:
        bodies = [self.encode(texts) for texts in requests]
        replies = post_all(self.server.port, self.path, bodies, clients, stop)
        try:
            answers = np.array([row for reply in replies for row in self.decode(reply.body)], np.float64)
        except (LookupError, TypeError, ValueError) as error:
            raise BenchmarkError(f"gave a reply of the wrong shape: {error!r}") from error
        return Pass(
            texts=[text for texts in requests[: len(replies)] for text in texts],
            answers=answers,
            latencies=[reply.seconds for reply in replies],
            seconds=max(reply.received for reply in replies) - min(reply.sent for reply in replies),
        )


@dataclass(kw_only=True)
class InProcess(Contender):
    answer: Callable[[Sequence[str]], Array]

    def run(self, requests: Requests, clients: int = 1) -> Pass:
        """One call takes a request from every client, as a server with no overhead would gather them."""
        texts: list[str] = []
        answers, latencies, seconds = [], [], 0.0
        for waiting in chunks(requests, clients):
            gathered = [text for request in waiting for text in request]
            started = time.perf_counter()
            answers.append(self.answer(gathered))
            elapsed = time.perf_counter() - started
            texts += gathered
            latencies += [elapsed] * len(waiting)
            seconds += elapsed
        return Pass(texts, np.concatenate(answers), latencies, seconds)
