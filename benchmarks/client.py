"""The load generator. It shares the CPUs with the servers, so it only moves bytes while the clock runs."""

import gc
import json
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from typing import Any

from .errors import BenchmarkError

HOST = "127.0.0.1"
TIME_LIMIT_SECONDS = 300
_HEADERS = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class Reply:
    body: Any
    sent: float
    received: float

    @property
    def seconds(self) -> float:
        return self.received - self.sent


def post_all(
    port: int, path: str, bodies: Sequence[object], clients: int = 1, stop: threading.Event | None = None
) -> list[Reply]:
    """Post each body once, and return the replies in order. Setting `stop` leaves the rest unsent.

    Each client keeps one connection, and sends its next request as soon as its last is answered.
    """
    waiting = iter(list(enumerate(json.dumps(body).encode() for body in bodies)))
    answered: dict[int, tuple[bytes, float, float]] = {}
    halt = stop or threading.Event()
    together = threading.Barrier(clients)
    deadline = time.perf_counter() + TIME_LIMIT_SECONDS

    def client() -> None:
        together.wait()
        try:
            with closing(HTTPConnection(HOST, port, timeout=TIME_LIMIT_SECONDS)) as connection:
                connection.connect()
                for index, body in waiting:
                    sent = time.perf_counter()
                    if sent > deadline:
                        raise TimeoutError(f"the pass took over {TIME_LIMIT_SECONDS} seconds")
                    answered[index] = (_post(connection, path, body), sent, time.perf_counter())
                    if halt.is_set():
                        return
        except BaseException:
            halt.set()
            raise

    # With torch imported, one full collection takes longer than a request does.
    gc.freeze()
    try:
        with ThreadPoolExecutor(clients) as pool:
            for future in [pool.submit(client) for _ in range(clients)]:
                future.result()
        return [Reply(json.loads(raw), sent, end) for _, (raw, sent, end) in sorted(answered.items())]
    except (OSError, HTTPException, ValueError) as error:
        raise BenchmarkError(f"POST {path} failed: {error!r}") from error


def _post(connection: HTTPConnection, path: str, body: bytes) -> bytes:
    connection.request("POST", path, body, _HEADERS)
    response = connection.getresponse()
    raw = response.read()
    if response.status != 200:
        raise BenchmarkError(f"POST {path} answered {response.status}: {raw[:300]!r}")
    return raw
