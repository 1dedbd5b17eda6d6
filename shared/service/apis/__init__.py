"""Other servers' APIs. Each is a module that translates onto one mode's own request, with a row in `APIS`."""

from ...errors import RequestError
from ...pipelines.base import Reply
from . import openai
from .base import Api

APIS: dict[str, Api] = {
    "v1/embeddings": openai.EMBEDDINGS,
}
"""By the path that follows a round's own URL."""


def describe_error(error: RequestError, path: str) -> Reply:
    return APIS[path].describe_error(error) if path in APIS else error.as_json()
