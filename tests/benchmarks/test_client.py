"""The load generator, against a server of the test's own."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.client import post_all
from benchmarks.errors import BenchmarkError


@contextmanager
def echo_server():
    """Sends each body back in chunks, with the status it asks for. Gives its port and its callers."""
    callers = set()

    class Echo(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            callers.add(self.client_address)
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if b"hang up" in body:
                self.close_connection = True
                return
            self.send_response(json.loads(body).get("status", 200))
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port, callers
        finally:
            server.shutdown()


def test_clients_keep_their_connections_and_replies_keep_their_order():
    bodies = [{"number": number} for number in range(20)]
    with echo_server() as (port, callers):
        assert [reply.body for reply in post_all(port, "/", bodies, clients=3)] == bodies
    assert len(callers) <= 3


def test_a_refusal_is_never_counted_as_an_answer():
    with echo_server() as (port, _), pytest.raises(BenchmarkError, match="answered 503"):
        post_all(port, "/", [{}, {"status": 503}, {}], clients=2)


def test_a_reply_of_many_reads_arrives_whole():
    with echo_server() as (port, _):
        assert post_all(port, "/", [{"text": "tea " * 500_000}], clients=4)[0].body == {"text": "tea " * 500_000}


def test_a_server_that_hangs_up_is_an_error():
    with echo_server() as (port, _), pytest.raises(BenchmarkError, match="hung up"):
        post_all(port, "/", [{"text": "hang up"}])


def test_once_stopped_each_client_finishes_only_the_request_it_has():
    (stop := threading.Event()).set()
    with echo_server() as (port, _):
        assert [reply.body for reply in post_all(port, "/", [{"n": n} for n in range(9)], 2, stop)] == [
            {"n": 0},
            {"n": 1},
        ]
