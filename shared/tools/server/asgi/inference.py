"""The inference port. Bodies pass through as bytes: only the archive's own code reads them."""

import asyncio
from contextlib import suppress
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from .... import __version__, service
from ....errors import NotFound, Overloaded, RequestError
from ....fields import quoted
from ....pipelines.base import Route
from ....pipelines.embedding import openai
from ....service.metrics import REQUESTS
from ....service.wire import CONTENT_TYPE
from ..tokens import Gate
from . import docs, relik
from .catalog import Catalog, Served
from .metrics import Metrics
from .web import check_token, new_app, read_body, refuse


class Inference:
    """The docstring of each route is its entry in the OpenAPI schema."""

    def __init__(self, catalog: Catalog, metrics: Metrics, token: str | None, body_bytes: int) -> None:
        self._catalog, self._metrics, self._gate, self._body_bytes = catalog, metrics, Gate(token), body_bytes

    def app(self) -> FastAPI:
        app = new_app(title="roundserve", version=__version__)
        for root, endpoint in (("/predictions", self.predict), ("/explanations", self.explain)):
            for path in (root + "/{task}", root + "/{task}/{round}"):
                app.post(path, openapi_extra=docs.operation(path, docs.TEXT))(endpoint)
        path = "/predictions/{task}/{round}/" + openai.PATH
        app.post(path, openapi_extra=docs.operation(path, docs.OPENAI))(self.embed_on_round)
        app.post(f"/{openai.PATH}", openapi_extra=docs.operation("", docs.OPENAI))(self.embed)
        app.post(relik.PATH, openapi_extra=docs.operation("", docs.ENTITIES, relik.OPTIONS))(self.link_entities)
        app.get(relik.PATH, openapi_extra=docs.operation("", None, ("text", *relik.OPTIONS)))(self.link_entities)
        # `curl -T` sends PUT, and an archive may have paths that this version does not know.
        for root, endpoint in (("/predictions", self.predict), ("/explanations", self.explain)):
            for path in ("/{task}", "/{task}/{round}", "/{task}/{round}/{path:path}"):
                app.add_route(root + path, endpoint, ["POST", "PUT"])
        app.get("/ping")(self.ping)
        app.get("/ready")(self.ready)
        docs.add_pages(app)
        return app

    async def predict(self, request: Request) -> Response:
        """The task's current round answers, or the round named."""
        return await self._pass_on(request, Route(path=request.path_params.get("path", "")))

    async def explain(self, request: Request) -> Response:
        """Word attributions, as with "insight": true."""
        return await self._pass_on(request, Route(explain=True, path=request.path_params.get("path", "")))

    async def embed_on_round(self, request: Request) -> Response:
        """OpenAI's embeddings API, on the round named."""
        return await self._pass_on(request, Route(path=openai.PATH))

    async def embed(self, request: Request) -> Response:
        """OpenAI's embeddings API. "model" names a task or a round; any name does if one task embeds."""
        call = await self._read(request, Route(path=openai.PATH))
        return await self._answer(request, self._embedder(call.body), call)

    async def link_entities(self, request: Request) -> Response:
        """Entity linking, as ReLiK's server offers it. With GET, repeat "text" for several texts."""
        call = await self._read(request, Route())
        served = relik.linker(self._catalog)
        call = relik.with_query(call, request.scope["query_string"], served.config.limits)
        return await self._answer(request, served, call)

    async def ping(self) -> dict[str, str]:
        """The front is alive. Needs no token."""
        return {"status": "Healthy"}

    async def ready(self) -> dict[str, str]:
        """200 when every round has a loaded worker, else 503. Needs no token."""
        down = [each.record.name for each in self._catalog if not any(one.ready for one in await each.workers())]
        if down:
            raise Overloaded(f"no worker is ready for {', '.join(down)}")
        if not any(self._catalog):
            raise Overloaded("no round is served")
        return {"status": "Ready"}

    async def _read(self, request: Request, route: Route) -> service.Request:
        check_token(request, self._gate)
        body = await read_body(request, self._body_bytes)
        return service.Request(body, request.headers.get("content-type", ""), route)

    async def _pass_on(self, request: Request, route: Route) -> Response:
        call = await self._read(request, route)
        # Chosen after the body has come, so that a round removed meanwhile is not asked.
        served = self._catalog.find(request.path_params["task"], request.path_params.get("round"))
        return await self._answer(request, served, call)

    async def _answer(self, request: Request, served: Served, call: service.Request) -> Response:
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
        return Response(response.body, response.status, response.headers, CONTENT_TYPE)

    def _embedder(self, body: bytes) -> Served:
        model: Any = None
        with suppress(ValueError, AttributeError):  # the round says what is wrong with such a body
            model = orjson.loads(body.removeprefix(b"\xef\xbb\xbf")).get("model")
        task, _, version = (model if isinstance(model, str) else "").partition("/")
        if any(each.record.mode == "embedding" for each in self._catalog.versions(task)):
            return self._catalog.find(task, version)
        embedders = self._catalog.defaults("embedding")
        if len(embedders) == 1:
            return embedders[0]
        choice = f"use one of {', '.join(each.task for each in embedders)}" if embedders else "none is served"
        raise NotFound(f'"model" must name an embedding task, not {quoted(task)}; {choice}')
