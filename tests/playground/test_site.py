"""The page's own server: what it forwards, what it refuses, and what it keeps from the browser."""

import socket
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from shared.playground.app import FILES, MOST_BODY_BYTES, Playground
from shared.project.address import Address
from shared.web.app import new_app
from tests.support.projects import SECRET
from tests.support.servers import Server, free_ports, playground, roundserve

pytestmark = pytest.mark.server

JSON = {"Content-Type": "application/json"}
BODY = {"hypothesis": "It is a good day"}
PREDICT = "/predictions/sentiment/r1"


@pytest.fixture
def front(url):
    return Server(Address(url))


def test_it_lists_the_served_rounds_with_their_labels(front, models):
    rounds = {each["name"]: each for each in front.ask("/rounds", None, method="GET")}
    assert rounds.keys() == models.keys()
    assert [rounds[name]["current"] for name in ("sentiment/r1", "sentiment/r2")] == [False, True]
    assert (rounds["topics/r1"]["labels"], rounds["topics/r1"]["scoring"]) == (["food", "films", "pets"], "sigmoid")
    methods = [rounds[name]["methods"] for name in ("qa/r1", "graph/r1", "embed/r1")]
    assert methods == [["integrated_gradients", "occlusion"], ["occlusion"], []]


def test_with_a_url_it_finds_the_rounds_by_asking_each(site, server, models):
    with playground(site, "--url", server.address.url, ROUNDSERVE_TOKEN=server.address.token) as url:
        assert {each["name"] for each in Server(Address(url)).ask("/rounds", None, method="GET")} == models.keys()


def test_no_token_or_secret_reaches_the_browser(front, server):
    responses = [front.send(f"/{name}", method="GET") for name in ("", "rounds", *FILES)]
    responses += [front.send(PREDICT, BODY), front.send(PREDICT, {})]
    assert [status for status, _, _ in responses] == [200] * (len(responses) - 1) + [422]
    for _, headers, body in responses:
        assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
        for secret in (SECRET, server.address.token, server.address.management_token):
            assert secret not in f"{headers}{body}"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # as through an SSH tunnel
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 400),
        ({"Content-Length": "-1"}, 400),
        ({"Content-Length": str(MOST_BODY_BYTES + 1)}, 413),
    ],
    ids=str,
)
def test_it_answers_only_its_own_page(front, headers, status):
    assert front.send(PREDICT, BODY, headers=JSON | headers)[0] == status


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/models/sentiment"),
        ("POST", "/models"),
        ("GET", PREDICT),
        ("POST", "/predictions/sentiment"),
        ("POST", "/predictions/sentiment/r0"),
        ("POST", "/predictions/../r1"),
        ("POST", "/predictions/embed/r1/v1/embeddings"),
        ("GET", "/../app.py"),
    ],
)
def test_it_forwards_only_the_prediction_routes_of_served_rounds(front, method, path):
    assert front.send(path, BODY, method=method)[0] == 404


def test_a_program_that_sends_the_servers_token_is_answered_and_nothing_is_stored(url, server, store):
    assert Server(Address(url, server.address.token)).ask(PREDICT, BODY)["signature"]["verified"]
    assert store.count() == 0


def test_a_body_that_is_not_json_is_refused(front):
    assert front.ask(PREDICT, b"{", 400)["message"] == "the body is not valid JSON"


def respond(address, project, name):
    Playground(address, project, project.rounds).add_to(app := new_app())
    response = TestClient(app, "http://localhost", client=("127.0.0.1", 1)).post(f"/predictions/{name}", json=BODY)
    return response.status_code, response.json()


def test_a_true_reply_of_another_round_does_not_verify(site, server):
    class Misrouted(Address):
        def post(self, path, body, timeout=600):
            return server.address.post("predictions/sentiment/r2", body)

    assert respond(Misrouted(""), site, "sentiment/r2")[1]["signature"]["verified"] is True
    signature = respond(Misrouted(""), site, "sentiment/r1")[1]["signature"]
    assert signature == {"verified": False, "detail": "the reply is from sentiment/r2, not sentiment/r1"}


def test_a_stopped_server_is_named(site, server):
    status, reply = respond(replace(server.address, url=f"http://127.0.0.1:{free_ports(1)}"), site, "sentiment/r1")
    assert (status, "is `roundserve serve` running?" in reply["message"]) == (502, True)


def test_the_command_names_what_stops_it(site, server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = roundserve(site.root, "playground", "--no-browser", "--port", taken.getsockname()[1])
    assert (busy.returncode, "pick another with --port" in busy.stderr) == (1, True)
    tokenless = roundserve(site.root, "playground", "--no-browser", "--url", server.address.url)
    assert (tokenless.returncode, "ROUNDSERVE_TOKEN" in tokenless.stderr) == (1, True)
