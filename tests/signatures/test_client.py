"""The client against a scripted server. tests/lifecycle runs it against a real one."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from shared.client import Client, Refused, base_url
from shared.errors import ConfigError, ServerError, VerificationError

from .cases import SECRET, signed


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.seen.append((self.path, self.headers["Authorization"]))
        status, reply = self.server.script(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.seen, server.script = [], lambda request: (200, signed(request))
        server.url = f"http://127.0.0.1:{server.server_port}/"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_prediction(server):
    client = Client(server.url, "hs", 4, token="t0ken", secret=SECRET)
    found = client.predict("Nice", uid="a-17")
    assert (found.label, found.prob, found.round_id) == ("nothate", {"nothate": 1.0, "hate": 1e-7}, 4)
    assert (found.request["uid"], found.reply) == ("a-17", signed(found.request))
    assert server.seen == [("/predictions/hs/r4", "Bearer t0ken")]
    assert "t0ken" not in repr(client)
    assert SECRET not in repr(client)


def test_an_answer(server):
    client = Client(server.url, "hs", secret=SECRET)
    with pytest.raises(ConfigError, match="another kind of task"):
        client.answer("Where?", "In the shed.")
    server.script = lambda request: (200, signed(request, text="shed", start=7, end=11, prob=0.5))
    found = client.answer("Where?", "In the shed.")
    assert found.request["context"][found.start : found.end] == found.text == "shed"


def test_an_earlier_reply_to_the_same_text_is_refused(server):
    client = Client(server.url, "hs", secret=SECRET)
    earlier = client.predict("Nice").reply
    server.script = lambda _: (200, earlier)
    with pytest.raises(VerificationError, match="does not match"):
        client.predict("Nice")


@pytest.mark.parametrize("options", [{"round_id": 2}, {"model": "f" * 12}, {"secret": "another"}])
def test_another_round_model_or_key_is_refused(server, options):
    with pytest.raises(VerificationError):
        Client(server.url, "hs", **{"secret": SECRET} | options).predict("Nice")


@pytest.mark.parametrize(("sent", "code"), [(422, 422), (200, 500), (302, 302)])
def test_an_error_keeps_its_status_and_stays_text(server, sent, code):
    server.script = lambda _: (sent, {"code": code, "type": "Fault", "message": "no\x1b[2J"})
    with pytest.raises(Refused, match=rf"^hs answered {code}: 'no\\x1b") as refusal:
        Client(server.url, "hs", secret=SECRET).predict("Nice")
    assert refusal.value.status == code


def test_a_page_in_place_of_json(server):
    server.script = lambda _: (200, b"<html>")
    with pytest.raises(ServerError, match="did not answer with JSON"):
        Client(server.url, "hs").unverified({})


def test_a_faulty_token_is_not_shown(server):
    with pytest.raises(ConfigError) as error:
        Client(server.url, "hs", token="t0ken\n").unverified({})
    assert "t0ken" not in str(error.value)


@pytest.mark.parametrize("rest", ["", "[::1", "a..b", "127.0.0.1:73616", "127.0.0.1:port", "127.0.0.1/é"])
def test_a_malformed_url_is_named(rest):
    with pytest.raises(ConfigError, match="no valid host, port or path"):
        base_url(f"http://{rest}")
