"""What a server must keep to itself. Run last, when its log has seen every kind of request."""

import ipaddress
from contextlib import contextmanager, suppress
from threading import Event, Thread

import psutil

from shared.client import call
from tests.support.projects import SECRET

from .rig import MARKER, processes

INFERENCE = ["predictions/sentiment", "predictions/sentiment/r1", "explanations/sentiment", "v1/embeddings"]
INFERENCE += ["predictions/embed/r1/v1/embeddings", "api/relik", "models/sentiment/invoke", "sentiment/predict"]
INFERENCE += ["invocations?model_name=sentiment", "v1/models/sentiment:predict", "v2/models/sentiment/infer"]
MANAGEMENT = [("GET", "models"), ("GET", "models/sentiment/all"), ("POST", "models?url=embed-r1.mar")]
MANAGEMENT += [("PUT", "models/sentiment/r1/set-default"), ("DELETE", "models/embed/r1")]


@contextmanager
def only_loopback(server):
    """Sample the server's sockets throughout the block; yields the hosts seen, at either end."""
    seen, stop = set(), Event()

    def watch():
        while True:
            for process in processes(server):
                with suppress(psutil.Error):
                    seen.update(end.ip for each in process.net_connections() for end in (each.laddr, each.raddr) if end)
            if stop.wait(0.5):
                return

    watcher = Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        stop.set()
        watcher.join()
    assert seen
    assert all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in seen), seen


def nothing_leaks(server, project):
    address = server.address
    private = [SECRET, MARKER, address.token, address.management_token]
    files = [*project.archives.glob("*.mar"), *project.state.rglob("*.log")]
    places = {str(path): path.read_bytes() for path in files} | {"the output": server.banner.encode()}
    places |= {f"process {each.pid}": " ".join(each.cmdline()).encode() for each in processes(server)}
    assert [name for name, content in places.items() if any(each.encode() in content for each in private)] == []

    routes = [("POST", f"{address.url}/{path}", (None, "wrong")) for path in INFERENCE]
    routes += [(verb, f"{address.management_url}/{path}", (None, "wrong", address.token)) for verb, path in MANAGEMENT]
    for method, url, tokens in routes:
        for token in tokens:
            status, reply = call(method, url, token, b'{"text": "tea"}', 60)
            refused = status in (400, 401) and b"token" in reply.lower()
            is_unknown = status == 405 or b"there is no route" in reply  # some routes are TorchServe's alone
            assert refused or is_unknown, (url, status, reply)
    return f"nothing private in {len(places)} archives, logs and command lines; {len(routes)} routes refused"
