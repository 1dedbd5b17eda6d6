"""The playground's routes. The model's token and the secrets stay on this side of them."""

import json
import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, RedirectResponse

from ..archive.protocol import CONTENT_TYPE
from ..errors import NotFound, RoundserveError, TooLarge
from ..fields import check_fields, quoted
from ..project.address import Address
from ..project.project import PACKAGE
from ..project.store import Home, Round
from ..web.bodies import read_body
from .access import Access
from .attempts import Attempts
from .calls import Call, as_error, parsed
from .insights import ask_insight
from .reviews import Reviews
from .rounds import Served

if TYPE_CHECKING:
    from ..examples.store import ExampleStore

FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
FILES |= {f"{path.parent.name}.js": path for path in PACKAGE.glob("pipelines/*/view.js")}
MOST_BODY_BYTES = 2 * 2**20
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


@dataclass(frozen=True)
class NoStore:
    """Attempts stay in the browser's tab."""

    advice: str = "The page of `roundserve playground` keeps them."


class Playground:
    def __init__(
        self,
        address: Address,
        home: Home,
        rounds: Callable[[], list[Round]],
        path: str = "/",
        *,
        store: "ExampleStore | NoStore | None" = None,
        access: Access | None = None,
    ) -> None:
        """`rounds` gives those that are served now. `path` ends in a slash, and may be a secret."""
        self._served, self._path, self._access = Served(address, home, rounds), path, access or Access()
        self._store = store or NoStore()
        self._stored: dict[tuple[str, str], Callable[[Call], Any]] = {}
        if not isinstance(self._store, NoStore):
            attempts, reviews = Attempts(self._store, self._served), Reviews(self._store, self._served)
            self._stored = {
                ("POST", "attempts"): attempts.run,
                ("GET", "attempts"): attempts.page,
                ("GET", "attempt"): attempts.one,
                ("PATCH", "attempt"): attempts.relabel,
                ("DELETE", "attempt"): attempts.delete,
                ("GET", "reviews"): reviews.next,
                ("POST", "reviews"): reviews.give,
                ("GET", "summary"): reviews.summary,
            }

    def add_to(self, app: FastAPI, under: str = "/") -> None:
        app.add_route(under + "{rest:path}", self._respond, ["GET", "POST", *{method for method, _ in self._stored}])

    async def _respond(self, request: Request) -> Response:
        path, prefix, headers = request.scope["path"], self._access.prefix, _HEADERS
        try:
            self._access.admit(request)
            if not secrets.compare_digest(f"{path}/"[: len(self._path)].encode(), self._path.encode()):
                raise NotFound("the playground is at the URL that `roundserve serve` printed")
            name = path.removeprefix(self._path)
            is_call = "authorization" in request.headers  # a prefix may have the name of a route
            if len(path) < len(self._path) or (f"{name}/" == prefix and not is_call):
                return RedirectResponse(self._path + prefix)
            name = (name if _FORWARDED.fullmatch(name) else name.removeprefix(prefix)) or "index.html"
            if request.method in ("GET", "HEAD") and name in FILES:
                return FileResponse(FILES[name], headers=_HEADERS)
            person = self._access.person(request)
            if int(request.headers.get("content-length", 0)) > MOST_BODY_BYTES:
                raise TooLarge(f"the playground takes at most {MOST_BODY_BYTES:,} bytes; shorten the text")
            call = (person, request.method, name, request.query_params, await read_body(request, MOST_BODY_BYTES))
            status, value = 200, await run_in_threadpool(self._call, *call)
        except RoundserveError as error:
            value = as_error(error)
            status = value["code"]
            headers = _HEADERS | ({"WWW-Authenticate": "Bearer"} if status == 401 else {})
        return Response(json.dumps(value), status, headers, CONTENT_TYPE)

    def _call(self, person: str, method: str, path: str, query: Mapping[str, str], body: bytes) -> Any:
        if (method, path) == ("GET", "rounds"):
            return [self._served.describe(each) for each in self._served.refresh()]
        if (method, path) == ("GET", "session"):
            return self._session(person)
        if respond := self._stored.get((method, path)):
            fields = parsed(body) if body else query
            check_fields(fields, ())
            return respond(Call(person, fields))
        if not (method == "POST" and (route := _FORWARDED.fullmatch(path))):
            raise NotFound(f"the playground has no route {method} {quoted(path)}")
        request, round = parsed(body), self._served.named(route[2])
        if route[1] == "explanations":
            return {"reply": ask_insight(self._served.address, round.name, request), "signature": None}
        return self._served.predict(round, request)

    def _session(self, person: str) -> dict[str, Any]:
        session = {"person": person if self._access.needs_tokens else None, "store": True}
        if isinstance(self._store, NoStore):
            session |= {"store": False, "advice": f"Attempts last as long as this tab. {self._store.advice}"}
        return session
