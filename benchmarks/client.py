"""The load generator. It shares the CPUs with the servers, so while the clock runs one thread only moves bytes."""

import gc
import json
import selectors
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import httptools

from .errors import BenchmarkError

HOST = "127.0.0.1"
TIME_LIMIT_SECONDS = 300


@dataclass(frozen=True)
class Reply:
    body: Any
    sent: float
    received: float

    @property
    def seconds(self) -> float:
        return self.received - self.sent


class _Client:
    """One connection, and the request that it is waiting on. The parser calls the ``on_`` methods."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._parser = httptools.HttpResponseParser(self)

    def send(self, index: int, request: bytes) -> None:
        self.index, self.body, self.received, self.sent = index, bytearray(), 0.0, time.perf_counter()
        self._connection.sendall(request)

    def read(self) -> bool:
        """Take what has arrived, and say whether the reply is whole."""
        if not (content := self._connection.recv(2**18)):
            raise ConnectionError("the server hung up")
        self._parser.feed_data(content)
        if self.received and (status := self._parser.get_status_code()) != 200:
            raise BenchmarkError(f"answered {status}: {bytes(self.body[:300])!r}")
        return bool(self.received)

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_message_complete(self) -> None:
        self.received = time.perf_counter()


def post_all(
    port: int, path: str, bodies: Sequence[object], clients: int = 1, stop: threading.Event | None = None
) -> list[Reply]:
    """Post each body once, and return the replies in order. Setting `stop` leaves the rest unsent.

    Each client keeps one connection, and sends its next request as soon as its last is answered.
    """
    head = f"POST {path} HTTP/1.1\r\nHost: {HOST}:{port}\r\nContent-Type: application/json\r\n".encode()
    encoded = (json.dumps(body).encode() for body in bodies)
    requests = [b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body) for body in encoded]
    # With torch imported, one full collection takes longer than a request does.
    gc.freeze()
    try:
        answered = _exchange(port, requests, clients, stop or threading.Event())
        return [Reply(json.loads(raw), sent, received) for _, raw, sent, received in sorted(answered)]
    except (OSError, ValueError, httptools.HttpParserError) as error:
        raise BenchmarkError(f"POST {path} failed: {error!r}") from error


def _exchange(
    port: int, requests: list[bytes], clients: int, stop: threading.Event
) -> list[tuple[int, bytearray, float, float]]:
    answered, waiting = [], enumerate(requests)
    deadline = time.perf_counter() + TIME_LIMIT_SECONDS
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in requests[:clients]:
            connection = stack.enter_context(socket.create_connection((HOST, port), TIME_LIMIT_SECONDS))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(connection, selectors.EVENT_READ, _Client(connection))
        for key in selector.get_map().values():
            key.data.send(*next(waiting))
        while selector.get_map():
            if (left := deadline - time.perf_counter()) <= 0:
                raise TimeoutError(f"the turn took over {TIME_LIMIT_SECONDS} seconds")
            for key, _ in selector.select(left):
                if (client := key.data).read():
                    answered.append((client.index, client.body, client.sent, client.received))
                    if not stop.is_set() and (following := next(waiting, None)):
                        client.send(*following)
                    else:
                        selector.unregister(key.fileobj)
    return answered
