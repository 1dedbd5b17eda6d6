"""A call from the page to one of the store's routes, and the shape of a refusal."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..client import Refused
from ..errors import BadRequest, InvalidField, RequestError, RoundserveError
from ..fields import quoted


@dataclass(frozen=True)
class Call:
    person: str
    fields: Mapping[str, Any]
    """The body's, or where there is none, the query's."""

    def text(self, name: str) -> str:
        if not isinstance(value := self.fields.get(name), str):
            raise InvalidField(f"add {quoted(name)}, as a string")
        return value

    def number(self, name: str, default: int | None = None) -> int:
        digits = str(self.fields.get(name, default))
        if not (digits.isascii() and digits.isdigit() and len(digits) < 19):
            raise InvalidField(f"add {quoted(name)}, as a whole number")
        return int(digits)


def parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise BadRequest("the body is not valid JSON") from None


def as_error(error: RoundserveError) -> dict[str, Any]:
    status = error.status if isinstance(error, Refused | RequestError) else 502
    return {"code": status, "type": type(error).__name__, "message": str(error)}
