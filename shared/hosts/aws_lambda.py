"""AWS Lambda: events of API Gateway (v1 and v2), function URLs and load balancers, and direct invocations."""

import base64
import gzip
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ..archive.protocol import CONTENT_TYPE, Request, Response, Route
from ..errors import BadRequest, MethodNotAllowed, NotFound, RequestError, RoundserveError, TooLarge
from ..fields import quoted
from ..service import Service, wire
from ..service.apis import APIS, as_response, path_in
from ..service.request_ids import REQUEST_ID_HEADER, log_line, request_id
from ..service.wire import as_body

MAX_REPLY_BYTES = 6 * 2**20
"""Past this, Lambda drops the reply and the gateway answers 502."""
MAX_BALANCED_BYTES = 10**6
"""The same, behind a load balancer. AWS says "1 MB", and this is the smaller reading."""

_METHODS = ("POST", "PUT")
_TEST_EVENT_KEYS = {"body", "headers", "isBase64Encoded", "path"}
# Not anchored at the start, where a gateway puts its stage or base path.
_ROUTE = re.compile(r"/(predictions|explanations)(?:/([^/]+)(?:/(r\d+))?(?:/(.+))?)?$")
_ENVELOPES = {
    "a queue, stream, topic or bucket": {"Records"},
    "a message broker or a pipe": {"eventSource"},
    "Data Firehose": {"deliveryStreamArn", "records"},
    "EventBridge": {"detail-type", "source"},
    "CloudWatch Logs": {"awslogs"},
    "another function's destination": {"requestContext", "requestPayload"},
}
"""The keys of the events in which AWS services deliver data."""


class UnsupportedEvent(RoundserveError):
    """Raised, not returned: its sender takes any result for success, and deletes what it sent."""


class LambdaHandler:
    def __init__(self, directory: Path) -> None:
        self._service = Service(directory)

    def __call__(self, event: Any) -> Any:
        status, result = self._over_http(event) if _is_http(event) else self._direct(event)
        if status != 200 and (sender := _sender_of(event)):
            raise UnsupportedEvent(
                f"this event comes from {sender}, which would not get the reply. "
                "Edit handler.py to unpack each request from it, and to store each result."
            )
        return result

    def _direct(self, event: Any) -> tuple[int, Any]:
        """The event is the request, and the result is the reply or the error."""
        (response,) = self._service.answer([Request(as_body(event))])
        reply = json.loads(response.body)
        return response.status, reply if _fits(reply, MAX_REPLY_BYTES) else _too_large(MAX_REPLY_BYTES).as_json()

    def _over_http(self, event: Mapping[str, Any]) -> tuple[int, dict[str, Any]]:
        path = (_text_at(event, "rawPath") or _text_at(event, "path")).rstrip("/")
        route = self._route(path)
        identifier = request_id(
            _header(event, REQUEST_ID_HEADER.lower()) or _text_at(event, "requestContext", "requestId")
        )
        own = {REQUEST_ID_HEADER: identifier}
        try:
            response = self._respond(event, path, route)
            result = _within_limit(replace(response, headers=response.headers | own), event)
        except RequestError as error:
            allow = {"Allow": ", ".join(_methods_of(route))} if isinstance(error, MethodNotAllowed) else {}
            result = _result(as_response(error, route.path, self._service.headers | allow | own), event)
        sys.stderr.write(log_line(identifier, result["statusCode"], self._service.record.name))
        return result["statusCode"], result

    def _respond(self, event: Mapping[str, Any], path: str, route: Route) -> Response:
        method = _text_at(event, "httpMethod") or _text_at(event, "requestContext", "http", "method") or "POST"
        if method == "GET" and path.endswith("/ping"):
            return Response(200, wire.encode({"status": "Healthy"}), self._service.headers)
        self._check_round(path)
        if method not in (methods := _methods_of(route)):
            raise MethodNotAllowed(f"{quoted(method)} is not answered here; send a {methods[0]}")
        return self._service.answer([Request(_body(event), _header(event, "content-type"), route)])[0]

    def _route(self, path: str) -> Route:
        """A function holds one round, so a path of its owner's choosing asks for a prediction."""
        if found := _ROUTE.search(path):
            return Route(explain=found[1] == "explanations", path=found[4] or "")
        # That may well be /predict or /embed, so a route of one word counts only under the round's URL.
        own = path_in(path)
        return Route(path=own if "/" in own and own in self._service.record.interface.schemas else "")

    def _check_round(self, path: str) -> None:
        record, found = self._service.record, _ROUTE.search(path)
        named = "/".join(filter(None, found.group(2, 3))) if found else ""
        if named not in ("", record.task, record.name):
            raise NotFound(f"{quoted(named)} is not served; this function has {record.name}")


def _methods_of(route: Route) -> tuple[str, ...]:
    return ("GET", *_METHODS) if route.path in APIS and APIS[route.path].method == "GET" else _METHODS


def _sender_of(event: Any) -> str | None:
    first = event[0] if isinstance(event, list) and event else event  # a pipe hands over its source's records bare
    keys = first.keys() if isinstance(first, dict) else set()
    return next((name for name, marks in _ENVELOPES.items() if marks <= keys), None)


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


def _header(event: Mapping[str, Any], wanted: str) -> str:
    """A load balancer may be set to give every header as a list."""
    given = event.get("headers") or event.get("multiValueHeaders")
    values = (value for name, value in given.items() if name.lower() == wanted) if isinstance(given, dict) else ()
    found = next(iter(values), "")
    return ", ".join(map(str, found)) if isinstance(found, list) else _text_at(found)


def _is_balanced(event: Mapping[str, Any]) -> bool:
    return isinstance(context := event.get("requestContext"), dict) and "elb" in context


def _result(response: Response, event: Mapping[str, Any], *, compress: bool = False) -> dict[str, Any]:
    headers = {"Content-Type": CONTENT_TYPE, **response.headers, **({"Content-Encoding": "gzip"} if compress else {})}
    result: dict[str, Any] = {
        "statusCode": response.status,
        "headers": headers,
        "body": (base64.b64encode(gzip.compress(response.body, 6)) if compress else response.body).decode(),
        "isBase64Encoded": compress,
    }
    if _is_balanced(event):
        result["statusDescription"] = f"{response.status} {HTTPStatus(response.status).phrase}"
        if "multiValueHeaders" in event:
            result["multiValueHeaders"] = {name: [value] for name, value in result.pop("headers").items()}
    return result


def _within_limit(response: Response, event: Mapping[str, Any]) -> dict[str, Any]:
    limit = MAX_BALANCED_BYTES if _is_balanced(event) else MAX_REPLY_BYTES
    # A REST API (v1) passes bytes on only for media types that its owner has listed.
    takes_bytes = event.get("version") == "2.0" or _is_balanced(event)
    may_compress = takes_bytes and "gzip" in _header(event, "accept-encoding")
    for compress in (False, True) if may_compress else (False,):
        if _fits(result := _result(response, event, compress=compress), limit):
            return result
    raise _too_large(limit)


def _fits(result: Any, limit: int) -> bool:
    """Measured as Lambda's runtime writes it, escapes and spaces included."""
    return len(json.dumps(result)) <= limit


def _too_large(limit: int) -> TooLarge:
    whose = "Lambda's" if limit == MAX_REPLY_BYTES else "the load balancer's"
    return TooLarge(f"the reply would be past {whose} limit of {limit:,} bytes; send fewer texts a request")
