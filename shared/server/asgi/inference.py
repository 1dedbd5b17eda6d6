"""The routes of the inference port. A route that only changes a request's shape belongs in `service.apis`.

Bodies pass through as bytes: only the archive's own code reads them.
"""

import asyncio
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.background import BackgroundTask
from starlette.requests import ClientDisconnect

from ... import __version__
from ...archive import protocol
from ...archive.protocol import CONTENT_TYPE, Route
from ...errors import ConfigError, NotFound, Overloaded, RequestError
from ...fields import quoted
from ...keys import public_keys
from ...project.tokens import Gate
from ...service.apis import APIS, openai, path_in, perspective
from ...service.metrics import REQUESTS
from ...service.recording import UID_HEADER
from ...service.service import as_request_error
from ...web.app import check_token, new_app, refuse
from ...web.bodies import aside, read_body
from ..traffic.shares import field_of
from . import openapi, relik
from .catalog import Catalog, ServedRound
from .metrics import Metrics
from .trials import Trials

_DISCOVERY = "/$discovery/rest"


class Inference:
    def __init__(self, catalog: Catalog, trials: Trials, metrics: Metrics, token: str | None, body_bytes: int) -> None:
        self._trials = trials
        self._catalog, self._metrics, self._gate, self._body_bytes = catalog, metrics, Gate(token), body_bytes

    def app(self) -> FastAPI:
        app = new_app(title="roundserve", version=__version__)
        for root in ("", "/predictions/{task}/{round}"):
            app.add_route(root + _DISCOVERY, self.discover, ["GET"])
        for path in (path for path, api in APIS.items() if api.method == "GET"):
            app.add_route(f"/predictions/{{task}}/{{round}}/{path}", self.ask_round, ["GET"])
        for root in ("/predictions", "/explanations"):
            for path in ("/{task}", "/{task}/{round}", "/{task}/{round}/{path:path}"):
                app.add_route(root + path, self.ask_round, ["POST", "PUT"])  # `curl -T` sends PUT
        # These speak for the whole server. Dynabench wakes a model with a GET of its root.
        app.get("/", include_in_schema=False)(self.ping)
        app.get("/health")(self.ready)
        app.add_route("/v1/models", self.list_models, ["GET"])
        for path, api in APIS.items():
            app.add_route(f"/{path}", self.ask_model, [api.method])
        app.add_route(relik.PATH, self.link_entities, ["GET", "POST"])
        app.get("/ping")(self.ping)
        app.get("/ready")(self.ready)
        app.get("/.well-known/jwks.json")(self.jwks)
        openapi.add_pages(app, self._catalog)
        return app

    async def ask_round(self, request: Request) -> Response:
        names, explain = request.path_params, request.scope["path"].startswith("/explanations")
        path = names.get("path", path_in(request.scope["path"]) if request.method == "GET" else "")
        call = await self._read(request, Route(explain, path))
        # Chosen after the body has come, so that a round removed meanwhile is not asked.
        served = self._catalog.find(names["task"], names.get("round"))
        return await self._answer(request, served, call, is_named="round" in names)

    async def ask_model(self, request: Request) -> Response:
        """Another server's API at the root, where "model", in the query or the body, picks the round."""
        call = await self._read(request, Route(path=request.scope["path"].removeprefix("/")))
        model = request.query_params.get("model") or await aside(call.body, lambda: field_of(call.body, "model"))
        served, is_named = self._named_in(call, model)
        return await self._answer(request, served, call, is_named=is_named)

    async def list_models(self, request: Request) -> Response:
        check_token(request, self._gate)
        return JSONResponse(openai.model_list(each.record.name for each in self._catalog))

    async def discover(self, request: Request) -> Response:
        """Google's client asks this before it asks Perspective. It says nothing of what is served."""
        root = request.url.replace(path=request.url.path.removesuffix(_DISCOVERY) + "/", query="")
        return JSONResponse(perspective.discovery_document(str(root)))

    async def link_entities(self, request: Request) -> Response:
        call = await self._read(request, Route())
        limits = relik.linker(self._catalog).config.limits
        call = await aside(call.body, partial(relik.with_query, call, request.scope["query_string"], limits))
        await aside(call.body, partial(relik.check_unsigned, call))
        served = relik.linker(self._catalog)
        response = await self._answer(request, served, call, is_named=relik.names_a_round())
        if response.status_code != 200 or not relik.wants_exact_replies():
            return response
        headers = {name: value for name, value in response.headers.items() if name != "content-length"}
        body = await asyncio.to_thread(relik.exactly, bytes(response.body))
        return Response(body, headers=headers, background=response.background)

    async def ping(self) -> dict[str, str]:
        """The frontend is alive. Needs no token."""
        return {"status": "Healthy"}

    async def ready(self) -> dict[str, str]:
        """200 when every round has a loaded worker, else 503. Needs no token."""
        down = [each.record.name for each in self._catalog if not any(up for up, _ in await each.workers())]
        if down:
            raise Overloaded(f"no worker is ready for {', '.join(down)}")
        if not any(self._catalog):
            raise Overloaded("no round is served")
        return {"status": "Ready"}

    def jwks(self, response: Response) -> dict[str, list[dict[str, str]]]:
        """The public keys that verify Ed25519 receipts. Needs no token."""
        # Any page may read them, and a cache must ask again, or it would keep a key that has been retired.
        response.headers.update({"Access-Control-Allow-Origin": "*", "Cache-Control": "no-cache"})
        try:
            return public_keys()
        except ConfigError as error:
            raise as_request_error(error) from None

    async def _read(self, request: Request, route: Route) -> protocol.Request:
        if route.path == perspective.PATH:
            check_token(request, self._gate, request.query_params.get("key", ""))
        elif route.path != "health":
            check_token(request, self._gate)
        body = await read_body(request, self._body_bytes)
        return protocol.Request(body, request.headers.get("content-type", ""), route)

    async def _answer(
        self, request: Request, served: ServedRound, call: protocol.Request, *, is_named: bool
    ) -> Response:
        """A trial takes only requests that leave the choice of the round to the server."""
        uid = request.headers.get(UID_HEADER, "").encode("latin-1").decode(errors="replace") or None
        if not is_named:
            served = await self._trials.choose(served, call, uid)
        work = asyncio.create_task(served.answer(call))
        hang_up = asyncio.ensure_future(request.receive())  # after the body, the only message left
        hang_up.add_done_callback(lambda _: work.cancel())
        try:
            response = await work
        except asyncio.CancelledError:
            if hang_up.done():
                raise ClientDisconnect from None
            raise
        except RequestError as error:
            labels = {"task": served.task, "round": served.version, "status": str(error.status)}
            self._metrics.record([(REQUESTS.name, 1, labels)])
            return await refuse(request, error)
        finally:
            hang_up.cancel()
        after = BackgroundTask(self._trials.answered, served, call, response, uid, is_named=is_named)
        return Response(response.body, response.status, response.headers, CONTENT_TYPE, after)

    def _named_in(self, call: protocol.Request, model: Any) -> tuple[ServedRound, bool]:
        """The round, and whether "model" named that very one."""

        def fits(served: ServedRound) -> bool:
            return call.route.path in served.record.interface.schemas

        task, _, version = (model if isinstance(model, str) else "").partition("/")
        modes = APIS[call.route.path].translators
        if any(each.record.mode in modes for each in self._catalog.versions(task)):
            served = self._catalog.find(task, version)
            if served.record.mode in modes and not fits(served):
                raise NotFound(_how_to_repack(served.record.name))
            return served, bool(version)
        fitting = list(filter(fits, self._catalog.defaults()))
        if len(fitting) == 1:
            return fitting[0], False
        if old := [each.record.name for each in self._catalog if each.record.mode in modes and not fits(each)]:
            choice = _how_to_repack(old[0])
        else:
            choice = "none is served"
        choice = f"use one of {', '.join(each.task for each in fitting)}" if fitting else choice
        raise NotFound(f'"model" must name a task of the mode {" or ".join(modes)}, not {quoted(task)}; {choice}')


def _how_to_repack(name: str) -> str:
    return f"{name} gets this route with `roundserve build {name} --repack`"
