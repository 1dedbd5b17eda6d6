"""HTTP for asyncio, on httpx2. As with the blocking connections, only the URL gets the token."""

import asyncio
import ssl

from ..errors import MissingExtra
from .connections import IDLE_SECONDS, Received, headers_for, no_answer

try:
    import httpx2
except ImportError:
    raise MissingExtra("AsyncClient", "async") from None

_CUT = (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError)


class AsyncConnections:
    """Kept-alive connections to one URL. They belong to the event loop that they were made in."""

    def __init__(self, url: str, timeout: float, most: int) -> None:
        self.loop, self.places = asyncio.get_running_loop(), asyncio.Semaphore(most)
        self._url, self._timeouts = url, httpx2.Timeout(timeout).as_dict()
        # A bare transport knows nothing of proxies, redirects, cookies or .netrc.
        limits = httpx2.Limits(max_connections=most, keepalive_expiry=IDLE_SECONDS)
        self._transport = httpx2.AsyncHTTPTransport(verify=ssl.create_default_context(), limits=limits)

    async def post(self, token: str | None, body: bytes) -> Received:
        headers, extensions = headers_for(token, body), {"timeout": self._timeouts}
        try:
            request = httpx2.Request("POST", self._url, content=body, headers=headers, extensions=extensions)
            response = await self._transport.handle_async_request(request)
            try:
                return Received(response.status_code, await response.aread(), response.headers.get("Retry-After", ""))
            finally:
                await response.aclose()
        except (httpx2.RequestError, httpx2.InvalidURL, OSError) as error:
            raise no_answer(self._url, error, cut=isinstance(error, _CUT)) from None

    async def close(self) -> None:
        await self._transport.aclose()
