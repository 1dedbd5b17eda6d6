"""Blocking HTTP, on the standard library. No proxy is used and no redirect followed, so only the URL gets the token."""

import os
import selectors
import time
import weakref
from collections import deque
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection, IncompleteRead
from ssl import SSLEOFError
from typing import NamedTuple
from urllib.parse import urlsplit

from ..errors import ConfigError, ServerError

IDLE_SECONDS = 4
"""uvicorn hangs up after five, and a NAT may forget a connection without telling either end."""


class Received(NamedTuple):
    status: int
    body: bytes
    retry_after: str


class NoAnswer(ServerError):
    """The server cannot be reached, or took too long."""


class Cut(NoAnswer):
    """The connection ended before the reply did."""


def no_answer(url: str, cause: Exception, *, cut: bool) -> NoAnswer:
    message = f"no answer from {url} ({str(cause) or type(cause).__name__}); is `roundserve serve` running?"
    return Cut(message) if cut else NoAnswer(message)


def base_url(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ConfigError(f"the URL must start with http:// or https://, as in http://127.0.0.1:8080: {url}")
    if "@" in url.split("/")[2]:
        raise ConfigError("the URL holds a user name or a password, which no server reads; give a token instead")
    try:
        parts = urlsplit(url)
        # Reading the port checks its range; the resolver would wrap 73616 round to 8080.
        usable = parts.port != 0 and (parts.hostname or "").encode("idna") and parts.path.isascii()
    except ValueError:
        usable = False
    if not usable or " " in url or not url.isprintable():
        raise ConfigError(f"{url!r} has no valid host, port or path; write it as in http://127.0.0.1:8080")
    return url.rstrip("/")


def headers_for(token: str | None, body: bytes | None) -> dict[str, str]:
    if token and not (token.isascii() and token.isprintable()):  # an HTTP library's own error would quote it
        raise ConfigError("the token holds a line break or another character that no token has")
    headers = {"User-Agent": "roundserve"}
    if token:
        headers["Authorization"] = f"Bearer {token}".rstrip()
    if body is not None:  # given this header, TorchServe's management API ignores the query
        headers["Content-Type"] = "application/json"
    return headers


def call(method: str, url: str, token: str | None, body: bytes | None, timeout: float) -> tuple[int, bytes]:
    """One HTTP exchange, on a connection of its own."""
    with closing(Connections(url, timeout)) as connections:
        return connections.send(method, token, body)[:2]


class Connections:
    """Kept-alive connections to one URL. Threads may share them; a forked process makes its own."""

    def __init__(self, url: str, timeout: float) -> None:
        self._url, self._parts, self._timeout = url, urlsplit(url), timeout
        self._idle: deque[_Idle] = deque()
        weakref.finalize(self, _close_all, self._idle)

    def send(self, method: str, token: str | None, body: bytes | None) -> Received:
        headers, target = headers_for(token, body), self._parts._replace(scheme="", netloc="", fragment="").geturl()
        try:
            connection = self._take()
        except (OSError, HTTPException) as error:
            raise no_answer(self._url, error, cut=False) from None
        try:
            # A server that refuses a large body may answer and hang up before it has all been sent.
            with suppress(ConnectionError, SSLEOFError):
                connection.request(method, target, body, headers)
            with connection.getresponse() as response:
                received = Received(response.status, response.read(), response.getheader("Retry-After", ""))
        except BaseException as error:
            connection.close()
            if not isinstance(error, OSError | HTTPException):
                raise
            cut = isinstance(error, ConnectionError | IncompleteRead | SSLEOFError)
            raise no_answer(self._url, error, cut=cut) from None
        if connection.sock:
            self._idle.append(_Idle(connection, time.monotonic(), os.getpid()))
        return received

    def close(self) -> None:
        _close_all(self._idle)

    def _take(self) -> HTTPConnection:
        with suppress(IndexError):
            while not (idle := self._idle.popleft()).is_usable():
                idle.connection.close()
            return idle.connection
        kind = HTTPSConnection if self._parts.scheme == "https" else HTTPConnection
        connection = kind(self._parts.netloc, timeout=self._timeout)
        connection.connect()
        return connection


class _Idle(NamedTuple):
    connection: HTTPConnection
    since: float
    pid: int

    def is_usable(self) -> bool:
        if self.pid != os.getpid() or time.monotonic() - self.since > IDLE_SECONDS:
            return False
        with selectors.DefaultSelector() as selector:  # all that there can be to read is the server's hanging up
            selector.register(self.connection.sock, selectors.EVENT_READ)
            return not selector.select(0)


def _close_all(idle: deque[_Idle]) -> None:
    with suppress(IndexError):
        while True:
            idle.pop().connection.close()
