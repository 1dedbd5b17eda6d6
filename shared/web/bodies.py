"""Reading request bodies within bounds: of size, of time, and of the memory that they take together."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import Overloaded, RequestError, TooLarge

SMALL_BYTES = 2**16
UPLOAD_SECONDS = 30
_SLOWEST_BYTES_A_SECOND = 2**16
"""An upload gets `UPLOAD_SECONDS`, and another second for each so many bytes that have come."""

T = TypeVar("T")


class RequestTimeout(RequestError):
    status = 408


async def read_body(request: Request, limit: int) -> bytes:
    """Stops at the limit, whatever length the request declares."""
    body, deadline = bytearray(), asyncio.get_running_loop().time() + UPLOAD_SECONDS
    try:
        async with asyncio.timeout_at(deadline) as timeout:
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise TooLarge(f"the body has more than {limit:,} bytes; split it into several requests")
                if len(body) > SMALL_BYTES:
                    timeout.reschedule(deadline + len(body) / _SLOWEST_BYTES_A_SECOND)
    except TimeoutError:
        raise RequestTimeout(f"the body came too slowly, and stopped at {len(body):,} bytes; send it again") from None
    return bytes(body)


async def aside(body: bytes, read: Callable[[], T]) -> T:
    """Work on a large body leaves the event loop. For a small one, a thread would cost more than the work."""
    return read() if len(body) <= SMALL_BYTES else await asyncio.to_thread(read)


class BytesInFlight:
    """Middleware that counts each body from its first byte until its reply has been sent.

    Large bodies leave the last quarter to small ones, so that a flood of them shuts no other client out.
    """

    def __init__(self, app: ASGIApp, most: int) -> None:
        self._app, self._most, self._held = app, most, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        own = 0

        async def counting() -> Message:
            nonlocal own
            message = await receive()
            if size := len(message.get("body", b"")):
                if self._held + size > (self._most if own + size <= SMALL_BYTES else self._most * 3 // 4):
                    raise Overloaded("the server holds as many bytes of requests as it may; try again shortly")
                own, self._held = own + size, self._held + size
            return message

        try:
            await self._app(scope, counting, send)
        finally:
            self._held -= own
