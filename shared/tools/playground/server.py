"""Puts a `Site` on a loopback port of its own."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from ...errors import BadRequest, RequestError, ServerError
from .site import Response, Site, check_length, refusal

_HOST = "127.0.0.1"


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 64  # a browser asks for all the modules at once

    def __init__(self, site: Site, port: int) -> None:
        self.site = site
        try:
            super().__init__((_HOST, port), _Handler)
        except (OSError, OverflowError) as error:
            raise ServerError(f"cannot listen on port {port} ({error}); pick another with --port") from None

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.server_port}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # the page drops requests that it no longer needs
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: LoopbackServer
    timeout = 60

    def do_GET(self) -> None:
        status, headers, body = self._respond()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def _respond(self) -> Response:
        length = self.headers.get("Content-Length", "0")
        try:
            if not length.isdecimal():
                raise BadRequest("Content-Length must be a whole number")
            check_length(int(length))
        except RequestError as error:
            return refusal(error)
        path, body = urlsplit(self.path).path, self.rfile.read(int(length))
        return self.server.site.respond(self.command, path, dict(self.headers.items()), body)

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing is logged."""
