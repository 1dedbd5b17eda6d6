"""The playground's routes, free of any web framework. Tokens and secrets stay on this side of them."""

import ipaddress
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from ...client import Refused
from ...errors import BadRequest, Forbidden, NotFound, RequestError, RoundserveError, TooLarge
from ...fields import quoted
from ..server.address import Address
from ..server.store import Home, Round
from .rounds import check_signature, describe

STATIC = Path(__file__).with_name("static")
MOST_BODY_BYTES = 2 * 2**20

Response: TypeAlias = tuple[int, dict[str, str], bytes]

_JSON = "application/json"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FORWARDED = re.compile(r"(predictions|explanations)/([^/]+/r[0-9]+)")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Site:
    """Asks for no token of its own, so a host must let only peers on this machine reach it.

    `rounds` gives the rounds that are served now. Mount the site at a path that ends in a slash.
    """

    def __init__(self, address: Address, home: Home, rounds: Callable[[], list[Round]]) -> None:
        self._address, self._home, self._rounds = address, home, rounds
        self._listed: dict[str, Round] = {}
        self._files = {path.name: path for path in STATIC.iterdir() if path.suffix in _MEDIA_TYPES}

    def respond(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> Response:
        """Blocks until the server has answered. `path` is relative to the mount and has no query."""
        try:
            _admit(method, {name.lower(): value for name, value in headers.items()})
            return self._route(method, path.removeprefix("/") or "index.html", body)
        except RequestError as error:
            return refusal(error)
        except RoundserveError as error:
            status = error.status if isinstance(error, Refused) else 502
            return _json(status, {"code": status, "type": type(error).__name__, "message": str(error)})

    def _route(self, method: str, path: str, body: bytes) -> Response:
        if method == "GET" and (file := self._files.get(path)):
            return _response(200, _MEDIA_TYPES[file.suffix], file.read_bytes())
        if method == "GET" and path == "rounds":
            return _json(200, [describe(self._home, each) for each in self._list().values()])
        if method == "POST" and (route := _FORWARDED.fullmatch(path)):
            return self._forward(route[1], route[2], _parse(body))
        raise NotFound(f"the playground has no route {method} {quoted(path)}")

    def _list(self) -> dict[str, Round]:
        self._listed = {each.name: each for each in sorted(self._rounds(), key=lambda each: (each.task, each.number))}
        return self._listed

    def _forward(self, route: str, name: str, request: Any) -> Response:
        round = self._listed.get(name) or self._list().get(name)
        if round is None:
            raise NotFound(f"{quoted(name)} is not served; reload the page to see the rounds that are")
        reply = self._address.ask(route, round.name, request)
        signature = check_signature(round, request, reply) if route == "predictions" else None
        return _json(200, {"reply": reply, "signature": signature})


def refusal(error: RequestError) -> Response:
    return _json(error.status, error.as_json())


def _admit(method: str, headers: Mapping[str, str]) -> None:
    """Any page that the user visits can send requests to loopback, under its own name too if it controls its DNS."""
    host = headers.get("host", "")
    if not _is_loopback(host):
        raise Forbidden("the playground answers only at localhost; from another machine, forward its port over SSH")
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        raise Forbidden("the playground does not answer pages of other sites")
    # Another site cannot send this type without asking first, and nothing here says yes.
    if method == "POST" and headers.get("content-type", "").partition(";")[0].strip().lower() != _JSON:
        raise BadRequest(f"add the header 'Content-Type: {_JSON}'")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return "@" not in host and (name == "localhost" or ipaddress.ip_address(name).is_loopback)
    return False


def check_length(length: int) -> None:
    if length > MOST_BODY_BYTES:
        raise TooLarge(f"the playground takes at most {MOST_BODY_BYTES:,} bytes; shorten the text")


def _parse(body: bytes) -> Any:
    check_length(len(body))
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise BadRequest("the body is not valid JSON") from None


def _json(status: int, value: Any) -> Response:
    return _response(status, _JSON, json.dumps(value).encode())


def _response(status: int, media_type: str, body: bytes) -> Response:
    return status, {**_HEADERS, "Content-Type": f"{media_type}; charset=utf-8"}, body
