"""A server on loopback that answers, and fails, as a test tells it to."""

import json
import socket
import struct
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from .cases import signed


class Scripted(BaseHTTPRequestHandler):
    """Each request takes the next of `faults`, or else `script`. Either gives (status, reply) or a way to hang up."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        self.server.seen.append((self.path, self.headers["Authorization"]))
        if (size := int(self.headers["Content-Length"])) > 10**6:
            self.close_connection = True
            return self.reply(413, b"")
        request = json.loads(self.rfile.read(size))
        outcome = self.server.faults.pop(0) if self.server.faults else self.server.script(request)
        if isinstance(outcome, tuple):
            return self.reply(*outcome)
        self.close_connection = True
        if outcome == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        cut = {"short": b"Content-Length: 9\r\n\r\n{", "chunk": b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n"}
        return outcome in cut and self.wfile.write(b"HTTP/1.1 200 OK\r\n" + cut[outcome])

    def reply(self, status, reply, *headers):
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in (("Location", "/elsewhere"), ("Content-Length", len(content)), *headers):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def stop_listening(self):
        self.shutdown()
        self.socket.close()


@contextmanager
def scripted():
    with Server(("127.0.0.1", 0), Scripted) as server:
        server.seen, server.connections, server.faults = [], [], []
        server.script = lambda request: (200, signed(request))
        server.url = f"http://127.0.0.1:{server.server_port}/"
        Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        yield server
        server.shutdown()
