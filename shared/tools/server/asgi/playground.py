"""The playground on the inference port. It calls rounds with the server's token, so it must guard itself."""

import secrets
from collections.abc import Callable
from ipaddress import ip_address

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from ....errors import Forbidden, NotFound
from ...playground.site import MOST_BODY_BYTES, Site
from ..address import Address
from ..store import Home, Round
from .web import read_body

_FROM_A_GATEWAY = frozenset({"forwarded", "x-forwarded-for", "x-real-ip"})


class Playground:
    def __init__(self, address: Address, home: Home, rounds: Callable[[], list[Round]]) -> None:
        self._site = Site(address, home, rounds)
        # A browser cannot send a token with a page load, so with auth on, the path is the secret.
        self._path = f"/playground/{secrets.token_urlsafe(24)}/" if address.token else "/playground/"
        self.url = address.url + self._path

    def add_to(self, app: FastAPI) -> None:
        app.add_route("/playground{rest:path}", self._respond, ["GET", "POST"])

    async def _respond(self, request: Request) -> Response:
        if not _is_local(request):
            raise Forbidden("the playground answers only this machine; from another, forward its port over SSH")
        path = request.scope["path"]
        if not secrets.compare_digest(f"{path}/"[: len(self._path)].encode(), self._path.encode()):
            raise NotFound("the playground is at the URL that `roundserve serve` printed")
        if len(path) < len(self._path):
            return RedirectResponse(self._path)
        body = await read_body(request, MOST_BODY_BYTES)
        status, headers, content = await run_in_threadpool(
            self._site.respond, request.method, path.removeprefix(self._path), request.headers, body
        )
        return Response(content, status, {**headers, "Referrer-Policy": "no-referrer"})


def _is_local(request: Request) -> bool:
    """A gateway on this machine connects from loopback too, but names its client in a header."""
    if request.client is None or not _FROM_A_GATEWAY.isdisjoint(request.headers):
        return False
    return ip_address(request.client.host).is_loopback
