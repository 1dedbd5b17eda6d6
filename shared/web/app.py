"""What every app shares: errors in one shape, tokens, and bodies of bounded size."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..archive.protocol import CONTENT_TYPE
from ..errors import BadRequest, InvalidField, MethodNotAllowed, NotFound, RequestError
from ..fields import quoted
from ..project.tokens import Gate
from ..service.apis import as_response, path_in
from ..service.service import as_request_error


class Unauthorized(RequestError):
    status = 401


_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}}


def new_app(**options: Any) -> FastAPI:
    """FastAPI's own documentation pages are off, because they load scripts from other sites."""
    app = FastAPI(openapi_url=None, redirect_slashes=False, **options)
    for kind in (RequestError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, refuse)
    return app


async def refuse(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(request, error)
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(refusal.status)
    response = as_response(refusal, path_in(request.scope["path"]), headers or {})
    return Response(response.body, response.status, response.headers, CONTENT_TYPE)


def _as_refusal(request: Request, error: Exception) -> RequestError:
    if isinstance(error, HTTPException):
        path = quoted(request.scope["path"])
        if error.status_code == MethodNotAllowed.status:
            return MethodNotAllowed(f"{path} does not take {request.method}; the Allow header has what it takes")
        return NotFound(f"there is no route {path}")
    if isinstance(error, RequestValidationError):
        return InvalidField("; ".join(f"{quoted(each['loc'][-1])}: {each['msg']}" for each in error.errors()))
    if isinstance(error, ClientDisconnect):
        return BadRequest("the client hung up")
    return as_request_error(error)


def check_token(request: Request, gate: Gate, key: str = "") -> None:
    """`key` counts where the request has no bearer token."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if not gate.admits(given.strip() if scheme.lower() == "bearer" else key):
        raise Unauthorized("the token is missing or wrong; send the header 'Authorization: Bearer <token>'")
