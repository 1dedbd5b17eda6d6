"""Slow requests beside fast ones, on TorchServe's continuous batching.

TorchServe calls the handler in steps, each with the new requests and those still open. A slow
request gets an empty chunk at each step until its reply is ready, so no step is long: small
requests are answered in between, and the response timeout never trips.
"""

import json
import sys
import time
from concurrent import futures
from http import HTTPStatus
from threading import Lock, Thread
from typing import Any

from ..archive.protocol import CONTENT_TYPE, Pending, Request, Response, Route
from ..errors import Overloaded, TooLarge
from ..models.cancellation import Cancelled
from ..service import Service
from ..service.recording import UID_HEADER, Tap
from ..service.request_ids import CLIENTS_ID_HEADER, REQUEST_ID_HEADER, log_line, request_id
from ..service.wire import error_response

# A step with nothing new waits for slow work, and a new request waits with it. But each step takes
# CPU time from that work, and more for each open request, whose headers are sent again. So steps
# are frequent only while small requests keep coming.
_PAUSE_SECONDS = 0.004
_PAUSE_SECONDS_WHEN_ALL_ARE_SLOW = 0.025
_PAUSE_SECONDS_PER_OPEN_REQUEST = 0.002
_QUIET_AFTER_SECONDS = 2
_ABANDONED_AFTER_SECONDS = 3
_SEQUENCE_HEADERS = "ts_request_sequence"
_LARGEST_REPLY = 2**27
"""``max_response_size`` in config.properties. TorchServe kills a worker that sends more."""


class ContinuousBatcher:
    def __init__(self, service: Service, tap: Tap | None = None) -> None:
        self._service, self._tap = service, tap
        self._open: dict[str, Pending] = {}
        self._begun: set[str] = set()
        """Those whose status has been sent."""
        self._stepping = Lock()
        self._last_step = self._last_quick = time.monotonic()
        Thread(target=self._expire, name="expiry", daemon=True).start()

    def __len__(self) -> int:
        """How many requests are open."""
        return len(self._open)

    def step(self, rows: list[dict[str, Any]], context: Any) -> list[bytes]:
        with self._stepping:
            try:
                return self._step(rows, context)
            finally:
                self._last_step = time.monotonic()

    def _expire(self) -> None:
        """When the last open request's client hangs up, no step follows to tell of it."""
        while True:
            time.sleep(1)
            with self._stepping:
                if time.monotonic() - self._last_step > _ABANDONED_AFTER_SECONDS:
                    for waiting in self._open.values():
                        waiting.cancel()

    def _step(self, rows: list[dict[str, Any]], context: Any) -> list[bytes]:
        ids = [context.get_request_id(index) for index in range(len(rows))]
        for gone in self._open.keys() - ids:  # TorchServe drops a request whose client hung up
            self._open.pop(gone).cancel()
        new = {key: read_request(rows[at], context, at) for at, key in enumerate(ids) if key not in self._open}
        if new:
            self._open.update(zip(new, self._service.submit(list(new.values())), strict=True))
            for at, key in enumerate(ids):
                if self._tap and key in new:
                    self._tap.watch(new[key], self._open[key], _header(context, at, UID_HEADER))
            if any(self._open[key].future.done() for key in new):
                self._last_quick = time.monotonic()
        else:
            futures.wait([each.future for each in self._open.values()], self._pause(), futures.FIRST_COMPLETED)

        bodies, lines, context.stopping_criteria = [], [], []
        for index, key in enumerate(ids):
            is_accepted = self._open[key].accepted.is_set()  # read first: a refusal is ready before this is set
            over_grpc, clients_id = is_grpc(context, index), return_id(context, index)
            if self._open[key].future.done():
                response = _response_of(self._open.pop(key))
                lines.append(request_line(key, clients_id, response.status, self._service.record.name))
                # None makes a plain HTTP reply, not a last chunk. A gRPC stream must be told that it has ended.
                finished = True if key in self._begun or over_grpc else None
            else:
                response, finished = Response(200, b"", self._open[key].headers), False
                if is_accepted and not over_grpc:  # there, the first chunk would be the whole reply
                    self._begun.add(key)
                else:  # a chunk would send the status. TorchServe keeps a request that a step says nothing of.
                    del context.request_ids[index]
            bodies.append(write_response(response, context, index))
            context.stopping_criteria.append(lambda _, finished=finished: finished)
        self._begun &= self._open.keys()
        log("".join(lines))
        return bodies

    def _pause(self) -> float:
        is_quiet = time.monotonic() - self._last_quick > _QUIET_AFTER_SECONDS
        base = _PAUSE_SECONDS_WHEN_ALL_ARE_SLOW if is_quiet else _PAUSE_SECONDS
        return base + _PAUSE_SECONDS_PER_OPEN_REQUEST * len(self._open)


def read_request(row: dict[str, Any], context: Any, index: int) -> Request:
    headers = _headers(context, index)
    content_type = _header(context, index, "content-type")
    body = _grpc_body(row) if is_grpc(context, index) else row.get("body", b"")
    if not isinstance(body, bytes | bytearray):  # a configuration without decode_input_request=false
        is_text = isinstance(body, str) and not content_type.startswith(CONTENT_TYPE)
        body = (body if is_text else json.dumps(body)).encode()
    route = Route(explain=headers.get("explain") == "True", path=headers.get("url_path", ""))
    return Request(bytes(body), content_type, route)


def is_grpc(context: Any, index: int) -> bool:
    """TorchServe passes on every HTTP header, and no gRPC metadata. Only some HTTP routes have a ``url_path``."""
    return all(name.startswith(_SEQUENCE_HEADERS) for name in _headers(context, index))


def _headers(context: Any, index: int) -> dict[str, str]:
    """Among them, TorchServe describes each input under its name."""
    return {name: value for name, value in context.get_all_request_header(index).items() if isinstance(value, str)}


def _header(context: Any, index: int, wanted: str) -> str:
    return next((value for name, value in _headers(context, index).items() if name.lower() == wanted), "")


def _grpc_body(inputs: dict[str, Any]) -> Any:
    """TorchServe's own client sends the whole body as ``data``. Any other inputs are the request's fields."""
    if inputs.keys() in ({"data"}, {"body"}):
        return next(iter(inputs.values()))
    return {name: value.decode(errors="surrogateescape") for name, value in inputs.items()}


def return_id(context: Any, index: int) -> str:
    """Send the client's id back, if it gave one."""
    if given := _header(context, index, REQUEST_ID_HEADER.lower()):
        context.set_response_header(index, CLIENTS_ID_HEADER, given := request_id(given))
    return given


def request_line(torchserves_id: str, clients_id: str, status: int, round_name: str) -> str:
    return log_line(torchserves_id, status, round_name, f" client_request_id={clients_id}" if clients_id else "")


def log(lines: str) -> None:
    """TorchServe logs what a worker prints."""
    if lines:
        sys.stdout.write(lines)
        sys.stdout.flush()


def write_response(response: Response, context: Any, index: int) -> bytes:
    context.set_response_status(response.status, HTTPStatus(response.status).phrase, index)
    context.set_response_content_type(index, CONTENT_TYPE)
    for name, value in response.headers.items():
        context.set_response_header(index, name, value)
    return response.body


def _response_of(waiting: Pending) -> Response:
    try:
        response = waiting.future.result()
    except (Cancelled, futures.CancelledError):  # it expired while TorchServe was only stalled
        return error_response(Overloaded("the server stalled and dropped this request; send it again"))
    if len(response.body) > _LARGEST_REPLY:
        return error_response(TooLarge(f"the reply would pass {_LARGEST_REPLY:,} bytes; send fewer texts"))
    return response
