"""How a host or a command talks to an archive of any age. Archives hold their own code, so this may only grow."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from threading import Event
from typing import Any, Protocol, Self

from .record import Record

CONTENT_TYPE = "application/json"
ROUND_HEADER = "Roundserve-Round"
PRECISION_HEADER = "Roundserve-Precision"
"""Sent only by a round that runs in another precision than it was built for."""
TRUNCATED_HEADER = "X-Truncated"
"""How many of a request's texts were cut to the model's length. Sent only if some were."""
UNKNOWN_HEADER = "X-Unknown"
"""Likewise, how many the tokenizer read in part as unknown."""


@dataclass(frozen=True)
class Route:
    explain: bool = False
    """The request came to ``/explanations``."""
    path: str = ""
    """What follows the round in the URL, such as ``v1/embeddings``."""


@dataclass(frozen=True)
class Request:
    body: bytes
    content_type: str = CONTENT_TYPE
    route: Route = field(default_factory=Route)


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    """Always JSON."""
    headers: dict[str, str]


@dataclass(frozen=True)
class Pending:
    """A response that is ready, or will be."""

    future: Future[Response]
    stop: Event = field(default_factory=Event)
    accepted: Event = field(default_factory=Event)
    """Set once the request has passed every check, so that a host may send its status before the response is ready."""
    headers: dict[str, str] = field(default_factory=dict)
    """Those to send with that status."""

    @classmethod
    def ready(cls, response: Response) -> Self:
        future: Future[Response] = Future()
        future.set_result(response)
        return cls(future)

    def cancel(self) -> None:
        """The client has gone: drop the work if it waits, and stop it soon if it runs."""
        self.stop.set()
        self.future.cancel()


class RoundService(Protocol):
    """Every archive has one as ``service.Service(directory, device=, workers=, sink=)``."""

    record: Record

    def answer(self, requests: Sequence[Request]) -> list[Response]:
        """Answer every request before returning, however long that takes. For hosts with no queue."""

    def submit(self, requests: Sequence[Request]) -> Sequence[Pending]:
        """Answer small requests together, now; start insights and large ones in the background."""

    def parse(self, body: Any, route: Route) -> Any:
        """Check a request that is already a value, and return its job. Raises a `RequestError`."""

    def run(self, jobs: Sequence[Any]) -> list[Any]:
        """The reply to each job, neither signed nor encoded."""
