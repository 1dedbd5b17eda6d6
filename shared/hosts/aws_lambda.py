"""AWS Lambda: events of API Gateway (v1 and v2) and of function URLs, and direct invocations."""

import base64
import gzip
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..archive.protocol import CONTENT_TYPE, Request, Response, Route
from ..errors import BadRequest, MethodNotAllowed, NotFound, RequestError, TooLarge
from ..fields import quoted
from ..service import Service, wire
from ..service.apis import describe_error
from ..service.wire import as_body

MAX_REPLY_BYTES = 6 * 2**20
"""Past this, Lambda drops the reply and the gateway answers 502."""

_METHODS = ("POST", "PUT")
_TEST_EVENT_KEYS = {"body", "headers", "isBase64Encoded", "path"}
# Not anchored at the start, where a gateway puts its stage or base path.
_ROUTE = re.compile(r"/(predictions|explanations)(?:/([^/]+)(?:/(r\d+))?(?:/(.+))?)?$")


class LambdaHandler:
    def __init__(self, directory: Path) -> None:
        self._service = Service(directory)

    def __call__(self, event: Any) -> Any:
        return self._over_http(event) if _is_http(event) else self._direct(event)

    def _direct(self, event: Any) -> Any:
        """The event is the request, and the result is the reply or the error."""
        reply = json.loads(self._service.answer([Request(as_body(event))])[0].body)
        return reply if _fits(reply) else _too_large().as_json()

    def _over_http(self, event: Mapping[str, Any]) -> dict[str, Any]:
        given = event.get("headers")
        headers = {name.lower(): _text_at(given, name) for name in given} if isinstance(given, dict) else {}
        path = (_text_at(event, "rawPath") or _text_at(event, "path")).rstrip("/")
        method = _text_at(event, "httpMethod") or _text_at(event, "requestContext", "http", "method") or "POST"
        if method == "GET" and path.endswith("/ping"):
            return _result(Response(200, wire.encode({"status": "Healthy"}), self._service.headers))
        route = self._route(path)
        try:
            self._check_round(path)
            if method not in _METHODS:
                raise MethodNotAllowed(f"{quoted(method)} is not answered here; send a POST")
            (response,) = self._service.answer([Request(_body(event), headers.get("content-type", ""), route)])
            # A REST API (v1) passes bytes on only for media types that its owner has listed.
            may_compress = event.get("version") == "2.0" and "gzip" in headers.get("accept-encoding", "")
            return _within_limit(response, may_compress=may_compress)
        except RequestError as error:
            allow = {"Allow": ", ".join(_METHODS)} if isinstance(error, MethodNotAllowed) else {}
            body = wire.encode(describe_error(error, route.path))
            return _result(Response(error.status, body, self._service.headers | allow))

    def _route(self, path: str) -> Route:
        """A function holds one round, so a path of its owner's choosing asks for a prediction."""
        if found := _ROUTE.search(path):
            return Route(explain=found[1] == "explanations", path=found[4] or "")
        return Route(
            path=next((each for each in self._service.record.interface.schemas if path.endswith(f"/{each}")), "")
        )

    def _check_round(self, path: str) -> None:
        record, found = self._service.record, _ROUTE.search(path)
        named = "/".join(filter(None, found.group(2, 3))) if found else ""
        if named not in ("", record.task, record.name):
            raise NotFound(f"{quoted(named)} is not served; this function has {record.name}")


def _is_http(event: Any) -> bool:
    if not isinstance(event, dict):
        return False
    return "requestContext" in event or "httpMethod" in event or ("body" in event and event.keys() <= _TEST_EVENT_KEYS)


def _text_at(value: Any, *keys: str) -> str:
    """Empty if it is missing or is no string. A test event or a mapping template is written by hand."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def _body(event: Mapping[str, Any]) -> bytes:
    body = event.get("body") or ""
    if not isinstance(body, str):  # a mapping template, or a test event, may hold it parsed
        return as_body(body)
    if not event.get("isBase64Encoded"):
        return body.encode(errors="surrogatepass")
    try:
        return base64.b64decode(body, validate=True)
    except ValueError:
        raise BadRequest('the event has "isBase64Encoded" but its body is not base64') from None


def _result(response: Response, *, compress: bool = False) -> dict[str, Any]:
    encoding = {"Content-Encoding": "gzip"} if compress else {}
    return {
        "statusCode": response.status,
        "headers": {"Content-Type": CONTENT_TYPE, **response.headers, **encoding},
        "body": (base64.b64encode(gzip.compress(response.body, 6)) if compress else response.body).decode(),
        "isBase64Encoded": compress,
    }


def _within_limit(response: Response, *, may_compress: bool) -> dict[str, Any]:
    if _fits(result := _result(response)) or (may_compress and _fits(result := _result(response, compress=True))):
        return result
    raise _too_large()


def _fits(result: Any) -> bool:
    """Measured as Lambda's runtime writes it, escapes and spaces included."""
    return len(json.dumps(result)) <= MAX_REPLY_BYTES


def _too_large() -> TooLarge:
    return TooLarge(f"the reply would be past Lambda's limit of {MAX_REPLY_BYTES:,} bytes; send fewer texts a request")
