"""What a server must keep to itself."""

import ipaddress
import json
import os
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

import psutil

from shared.client import call
from tests.support.projects import SECRET

from .rig import MARKER, processes
from .traffic import BAD, Call, run_all

INFERENCE = ["predictions/sentiment", "predictions/sentiment/r1", "explanations/sentiment"]
INFERENCE += ["predictions/embed/r1/v1/embeddings"]
OF_ONE_BACKEND = ["v1/embeddings", "api/relik", "models/sentiment/invoke", "sentiment/predict"]
OF_ONE_BACKEND += ["invocations?model_name=sentiment", "v1/models/sentiment:predict", "v2/models/sentiment/infer"]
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


def nothing_leaks(server, traffic, project):
    """Sends every kind of request, then looks wherever the server writes."""
    calls = [kind(0) for kind in (traffic.signed, traffic.bulk, traffic.large, traffic.embed, traffic.insight)]
    calls += [Call("bad", "/predictions/sentiment", body, status=status) for body, status in BAD]
    assert {outcome for _, outcome in run_all(server, calls, 1)} == {"answered"}
    refusals = _refusals(server.address)

    private = [SECRET, MARKER, server.address.token, server.address.management_token]
    archives, logs = [*project.archives.glob("*.mar")], [*project.state.rglob("*.log")]
    assert archives and any(path.stat().st_size for path in logs)
    places = {str(path): path.read_bytes() for path in archives + logs} | {"the output": _printed(server)}
    places |= {f"process {each.pid}": " ".join(each.cmdline()).encode() for each in processes(server)}
    assert [name for name, content in places.items() if any(each.encode() in content for each in private)] == []
    return f"nothing private in {len(places)} archives, logs and command lines; {refusals} calls refused"


def _printed(server):
    """Up to now. Standard error is a file, and standard output a pipe."""
    os.set_blocking(server.process.stdout.fileno(), False)
    later = server.process.stdout.buffer.read() or b""
    return server.banner.encode() + later + Path(f"/proc/{server.process.pid}/fd/2").read_bytes()


def _refusals(address):
    """No route answers without its token. Only one that this backend lacks may give another reason."""
    routes = [("POST", address.url, path, (None, "wrong")) for path in INFERENCE + OF_ONE_BACKEND]
    routes += [(verb, address.management_url, path, (None, "wrong", address.token)) for verb, path in MANAGEMENT]
    for method, url, path, tokens in routes:
        for token in tokens:
            status, reply = call(method, f"{url}/{path}", token, json.dumps({"text": MARKER}).encode(), 60)
            refused = status in (400, 401) and b"token" in reply.lower()
            is_unknown = path in (*OF_ONE_BACKEND, "models") and (status == 405 or b"there is no route" in reply)
            assert refused or is_unknown, (method, path, status, reply)
    return sum(len(tokens) for *_, tokens in routes)
