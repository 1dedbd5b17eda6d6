"""The OpenAPI document of the rounds that are served, and a page made from it that loads nothing."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Security
from fastapi.openapi.utils import get_openapi
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer

from ...service.apis import APIS
from ...web.pages import render_page
from . import relik
from .catalog import Catalog, ServedRound

_ERRORS = {
    "400": "The body is not JSON, or not UTF-8",
    "401": "The token is missing or wrong",
    "404": "No such task, round or route",
    "408": "The body came too slowly",
    "413": "Past a limit",
    "422": "A field is missing, empty, ill-typed or out of range",
    "503": "A queue is full, or no worker is ready; try again",
}


def add_pages(app: FastAPI, catalog: Catalog) -> None:
    page = Path(__file__).with_name("openapi.html")
    app.add_route("/openapi.json", lambda _: JSONResponse(_document(app, catalog)))
    app.add_route("/docs", lambda _: HTMLResponse(render_page(page, **_document(app, catalog), errors=_ERRORS)))


def _document(app: FastAPI, catalog: Catalog) -> dict[str, Any]:
    """Requests reach a round as bytes, so its routes have no types of their own: each archive records its schemas."""
    router, rounds = APIRouter(dependencies=[Security(HTTPBearer(scheme_name="token"))]), list(catalog)
    names = {"task": {each.task for each in rounds}, "round": {each.version for each in rounds}}
    served = {name: {"examples": sorted(values)} for name, values in names.items()}

    def add(
        url: str, text: str, of: Iterable[ServedRound], path: str = "", role: str = "reply", query: Sequence[str] = ()
    ) -> None:
        found = [each.record.interface for each in of if role in each.record.interface.schemas.get(path, ())]
        request = _any_of([each.schemas[path]["request"] for each in found])
        roles = {role, "insight"}  # which "insight": true asks for at any URL
        reply = _any_of([schema for each in found for name, schema in each.schemas[path].items() if name in roles])
        if url == relik.PATH and relik.wants_exact_replies():
            reply = relik.exact_schema()
        example = {"example": found[0].example} if found and not path else {}
        places = {name: "path" for name in ("task", "round") if f"{{{name}}}" in url} | dict.fromkeys(query, "query")
        parameters = [
            {"name": name, "in": at, "required": at == "path", "schema": {"type": "string", **served.get(name, {})}}
            for name, at in places.items()
        ]
        body = {"requestBody": {"required": True, "content": {"application/json": {"schema": request, **example}}}}
        responses: Any = {status: {"description": cause} for status, cause in _ERRORS.items()}
        is_get = "text" in query or (path in APIS and APIS[path].method == "GET")
        router.add_api_route(
            url,
            lambda: None,
            name=role,
            description=text,
            methods=["GET" if is_get else "POST"],
            responses={200: {"content": {"application/json": {"schema": reply}}}, **responses},
            openapi_extra={"parameters": parameters, **({} if is_get else body)},
        )

    for each in rounds:
        name, interface = each.record.name, each.record.interface
        for path in interface.schemas:
            add(f"/predictions/{name}/{path}".rstrip("/"), f"{name}, whose mode is {each.record.mode}.", [each], path)
        if interface.explains:
            add(f"/explanations/{name}", f"Word attributions of {name}.", [each], role="insight")
    for url, text in {"{task}": "The task's current round.", "{task}/{round}": "The round named."}.items():
        add(f"/predictions/{url}", text, rounds)
        add(f"/explanations/{url}", text, rounds, role="insight")
    offered = {"v1/embeddings", *(path for each in rounds for path in each.record.interface.schemas)}
    for path in filter(offered.__contains__, APIS):
        add(f"/predictions/{{task}}/{{round}}/{path}", "Another server's API, on the round named.", rounds, path)
        if path != "health":  # which the app has itself
            add(
                f"/{path}",
                'Another server\'s API. "model" names a task or a round, unless only one fits.',
                rounds,
                path,
            )
    for query in (relik.OPTIONS, ("text", *relik.OPTIONS)):
        add(relik.PATH, "Entity linking, as ReLiK's server offers it.", filter(relik.links, rounds), query=query)
    return get_openapi(title=app.title, version=app.version, routes=[*router.routes, *app.routes])


def _any_of(schemas: list[dict[str, Any]]) -> dict[str, Any]:
    choices = [choice for schema in schemas for choice in schema.get("anyOf", [schema])]
    distinct = [choice for at, choice in enumerate(choices) if choice not in choices[:at]]
    return {"anyOf": distinct} if len(distinct) > 1 else next(iter(distinct), {})
