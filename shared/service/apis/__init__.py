"""Other servers' APIs. Each is a module that translates onto the modes' own requests, with its routes in `APIS`."""

from collections.abc import Mapping

from ...archive.protocol import Response
from ...errors import Overloaded, RequestError
from .. import wire
from . import cohere, dynabench, huggingface, openai, perspective, tei, tei_model
from .base import Api, Translated

__all__ = ["APIS", "Translated", "as_response", "openai", "path_in", "perspective"]

APIS: dict[str, Api] = {
    path: api
    for module in (tei, tei_model, cohere, openai, perspective, dynabench, huggingface)
    for path, api in module.APIS.items()
}
"""By the path that follows a round's own URL."""


def path_in(url_path: str) -> str:
    """The key of `APIS` that a URL's path ends in, or nothing. A task may be called "embed", as a route is."""
    found = (path for path in APIS if url_path.endswith(f"/{path}"))
    path = max(found, key=len, default="")
    return "" if url_path.removesuffix(path).endswith(("/predictions/", "/explanations/", "/models/")) else path


def as_response(error: RequestError, path: str, headers: Mapping[str, str]) -> Response:
    """With the status and the shape that the clients of that path expect."""
    status, body = APIS[path].describe_error(error) if path in APIS else (error.status, error.as_json())
    return Response(
        status, wire.encode(body), {**headers, **({"Retry-After": "1"} if isinstance(error, Overloaded) else {})}
    )
