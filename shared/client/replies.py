"""A reply's JSON, or the error that it holds."""

import json
from http.client import responses
from typing import Any

from ..errors import ServerError


class Refused(ServerError):
    """The server answered with an error, or would."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


class PartlyRefused(Refused):
    """Items of a batch were refused for what they hold. Its `status` is the first one's."""

    results: list[Any]
    """For each item, its verified result or its own `Refused`."""


def parse_reply(name: str, status: int, reply: bytes) -> Any:
    """The JSON value of a round's reply, or Refused with the server's own message."""
    if status == 200:
        try:
            value = json.loads(reply)
        except ValueError:
            raise ServerError(f"{name} did not answer with JSON: {message_of(reply)}") from None
        if not (isinstance(value, dict) and value.keys() == {"code", "type", "message"}):
            return value
        status = value["code"]  # a slow request that failed after its status was sent
    raise Refused(f"{name} answered {status}: {message_of(reply) or responses.get(status, '')}", status)


def message_of(reply: bytes) -> str:
    """An error's message, as one line that is safe to print or log."""
    try:
        message = str(json.loads(reply)["message"])
    except (ValueError, KeyError, TypeError):
        message = reply[:300].decode(errors="replace")
    return message if message.isprintable() else repr(message)
