"""What the tests of both hosts behind the FastAPI front ask of a server."""

import json
import socket
import time
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from shared.tools.server.address import call

TEXT = "The soup was cold."
BODY = {"hypothesis": TEXT}
ENDLESS = {"hypothesis": "good day " * 300, "insight": True, "steps": 1_000}


def eventually(condition, seconds=180):
    """The first true value of `condition`. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def manage(server, method, path, status=200):
    found, reply = server.address.manage(method, path)
    assert found == status, reply
    return json.loads(reply)


def reading(server, name, **labels):
    text = call("GET", f"{server.address.metrics_url}/metrics", None, None, 60)[1].decode()
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def begin(server, path, body, held_back=0):
    """Send a request, less its last `held_back` bytes, and return the open socket."""
    url, content = urlsplit(server.address.url), json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer {server.address.token}\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\nConnection: close\r\n\r\n"
    connection = socket.create_connection((url.hostname, url.port))
    connection.sendall(head.encode() + content[: len(content) - held_back])
    return connection


def finish(connection):
    """The status and the parsed reply of a request that `begin` sent."""
    with connection, connection.makefile("rb") as stream:
        head, _, body = stream.read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)
