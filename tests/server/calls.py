"""What the tests of both hosts behind the FastAPI front ask of a server."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from urllib.parse import urlsplit

import psutil
from prometheus_client.parser import text_string_to_metric_families

from shared.client import call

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


def has_ended(process):
    """An orphan stays listed until init has asked for its exit status."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def under_load(server, *paths, body=BODY, clients=4):
    """Yields the growing list of (round in the header, reply). Any failed request fails the test."""
    replies, stop = [], Event()

    def ask_without_pause(path):
        while not stop.wait(0.002):
            status, headers, content = server.send(path, body)
            assert status == 200, content
            replies.append((headers["Roundserve-Round"], json.loads(content)))

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(ask_without_pause, paths[at % len(paths)]) for at in range(clients)]
        try:
            eventually(lambda: replies)
            yield replies
        finally:
            stop.set()
            for each in running:
                each.result()


def files_of(project):
    """What a promotion that fails must leave as it was."""
    paths = [*project.archives.rglob("[!.]*"), *project.root.glob("tasks/**/*")]
    return {path: path.read_bytes() for path in paths if path.is_file()}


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
