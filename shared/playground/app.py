"""The playground's routes. Tokens and secrets stay on this side of them, so they guard themselves."""

import json
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, RedirectResponse

from ..archive.protocol import CONTENT_TYPE
from ..client import Refused
from ..errors import BadRequest, Forbidden, NotFound, RequestError, RoundserveError, TooLarge
from ..fields import quoted
from ..project.address import Address
from ..project.project import PACKAGE
from ..project.store import Home, Round
from ..web.app import read_body
from .insights import ask_insight
from .rounds import check_signature, describe

FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
FILES |= {f"{path.parent.name}.js": path for path in PACKAGE.glob("pipelines/*/view.js")}
MOST_BODY_BYTES = 2 * 2**20
_FROM_A_GATEWAY = frozenset({"forwarded", "x-forwarded-for", "x-real-ip"})
_FORWARDED = re.compile(r"(predictions|explanations)/([^/]+/r[0-9]+)")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Playground:
    def __init__(self, address: Address, home: Home, rounds: Callable[[], list[Round]], path: str = "/") -> None:
        """`rounds` gives those that are served now. `path` ends in a slash, and may be a secret."""
        self._address, self._home, self._rounds, self._path = address, home, rounds, path
        self._listed: dict[str, Round] = {}

    def add_to(self, app: FastAPI, under: str = "/") -> None:
        app.add_route(under + "{rest:path}", self._respond, ["GET", "POST"])

    async def _respond(self, request: Request) -> Response:
        path = request.scope["path"]
        try:
            _admit(request)
            if not secrets.compare_digest(f"{path}/"[: len(self._path)].encode(), self._path.encode()):
                raise NotFound("the playground is at the URL that `roundserve serve` printed")
            if len(path) < len(self._path):
                return RedirectResponse(self._path)
            if int(request.headers.get("content-length", 0)) > MOST_BODY_BYTES:
                raise TooLarge(f"the playground takes at most {MOST_BODY_BYTES:,} bytes; shorten the text")
            name, body = path.removeprefix(self._path) or "index.html", await read_body(request, MOST_BODY_BYTES)
            if request.method != "POST" and name in FILES:
                return FileResponse(FILES[name], headers=_HEADERS)
            status, value = 200, await run_in_threadpool(self._call, request.method, name, body)
        except RoundserveError as error:
            status = error.status if isinstance(error, Refused | RequestError) else 502
            value = {"code": status, "type": type(error).__name__, "message": str(error)}
        return Response(json.dumps(value), status, _HEADERS, CONTENT_TYPE)

    def _call(self, method: str, path: str, body: bytes) -> Any:
        if method == "GET" and path == "rounds":
            return [describe(self._home, each) for each in self._list().values()]
        if not (method == "POST" and (route := _FORWARDED.fullmatch(path))):
            raise NotFound(f"the playground has no route {method} {quoted(path)}")
        try:
            request = json.loads(body)
        except (ValueError, RecursionError):
            raise BadRequest("the body is not valid JSON") from None
        round = self._listed.get(route[2]) or self._list().get(route[2])
        if round is None:
            raise NotFound(f"{quoted(route[2])} is not served; reload the page to see the rounds that are")
        if route[1] == "explanations":
            return {"reply": ask_insight(self._address, round.name, request), "signature": None}
        reply = self._address.ask(route[1], round.name, request)
        return {"reply": reply, "signature": check_signature(round, request, reply)}

    def _list(self) -> dict[str, Round]:
        self._listed = {each.name: each for each in sorted(self._rounds(), key=lambda each: (each.task, each.number))}
        return self._listed


def _admit(request: Request) -> None:
    """Any page that the user visits can send requests to loopback, under its own name too if it controls its DNS."""
    headers, host = request.headers, request.headers.get("host", "")
    # A gateway on this machine connects from loopback too, but names its client in a header.
    is_local = request.client and ip_address(request.client.host).is_loopback and _FROM_A_GATEWAY.isdisjoint(headers)
    if not (is_local and _is_loopback(host)):
        raise Forbidden("the playground answers only at localhost; from another machine, forward its port over SSH")
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        raise Forbidden("the playground does not answer pages of other sites")
    # Another site cannot send this type without asking first, and nothing here says yes.
    if request.method == "POST" and headers.get("content-type", "").partition(";")[0].strip().lower() != CONTENT_TYPE:
        raise BadRequest(f"add the header 'Content-Type: {CONTENT_TYPE}'")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return "@" not in host and (name == "localhost" or ip_address(name).is_loopback)
    return False
