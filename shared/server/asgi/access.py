"""Around every route of a port: each reply gets a request id and a line in the log, and refused tokens are counted."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import BinaryIO

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...archive.protocol import ROUND_HEADER
from ...service.request_ids import REQUEST_ID_HEADER, log_line, request_id
from ...web.app import Unauthorized

_ID, _ROUND = (name.lower().encode() for name in (REQUEST_ID_HEADER, ROUND_HEADER))


class Access:
    def __init__(self, app: ASGIApp, port: str, log: BinaryIO, on_refusal: Callable[[str], None]) -> None:
        """`log` is unbuffered. A line through `logging` would cost many times as much."""
        self._app, self._port, self._log, self._on_refusal = app, port, log, on_refusal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        identifier, since = request_id(_header(scope, _ID)), time.perf_counter()

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (_ID, identifier.encode())]
                more = f" port={self._port} ms={1000 * (time.perf_counter() - since):.1f}"
                line = log_line(identifier, message["status"], _header(message, _ROUND), more)
                with suppress(OSError):  # a full disk fails no request
                    self._log.write(f"{_date(int(time.time()))} {line}".encode())
                if message["status"] == Unauthorized.status:
                    self._on_refusal(self._port)
            await send(message)

        await self._app(scope, receive, send_with_id)


def _header(message: Message, wanted: bytes) -> str:
    return next((value.decode("latin-1") for name, value in message["headers"] if name == wanted), "")


@lru_cache(maxsize=1)
def _date(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
