"""One small adapter for each host: an HTTP request in, an `Answer` out."""

import base64
import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar

from shared.export.folder import PLATFORMS, export
from tests.support.servers import serving

from .gateway import gateway
from .rounds import EXPLAINED, VARIABLES

JSON = "application/json"
HOSTS = ("torchserve", "fastapi", "lambda", "huggingface", "ray")
NO_DOCUMENT = {"document": "only the FastAPI frontend has /openapi.json"}


def chosen_hosts():
    """Ray probes the network unless it is fenced in, so it runs only when CONFORMANCE_HOSTS names it."""
    named = [name.strip() for name in os.environ.get("CONFORMANCE_HOSTS", "").split(",") if name.strip()]
    if not set(named) <= set(HOSTS):
        raise ValueError(f"CONFORMANCE_HOSTS has {named}; choose from {', '.join(HOSTS)}")
    return named or [name for name in HOSTS if name != "ray"]


def encode(body):
    return json.dumps(body, separators=(",", ":")).encode()


@dataclass
class Answer:
    status: int
    reply: Any
    content_type: str = JSON


@dataclass
class Site:
    """Where a client library finds a host."""

    url: str
    token: str
    has_routes: bool = True

    def at(self, round, *path):
        return "/".join((self.url, "predictions", round, *path))


class Host:
    cannot: ClassVar = {}
    """What the host has no way to express, and why. A test that needs one of these is skipped with that reason."""

    def send(self, path, body, content_type=JSON, method="POST"):
        raise NotImplementedError

    @contextmanager
    def site(self):
        with gateway(self) as url:
            yield Site(url, "unused", "routes" not in self.cannot)

    def ask(self, path, body, status=200, **options):
        """The reply, which must be JSON with this status. A body that is not bytes is sent as JSON."""
        path = path if path.startswith("/") else f"/predictions/{path}"
        answer = self.send(path, body if isinstance(body, bytes) else encode(body), **options)
        assert (answer.status, answer.content_type.partition(";")[0]) == (status, JSON), answer.reply
        return answer.reply

    def refusal(self, path, body, status, **options):
        """The message of an error, which must have this status and the one shape."""
        reply = self.ask(path, body, status, **options)
        assert reply.keys() == {"code", "type", "message"}
        assert reply["code"] == status
        return reply["message"]


class HttpServer(Host):
    def __init__(self, server, cannot):
        self.server, self.cannot = server, cannot

    @contextmanager
    def site(self):
        yield Site(self.server.address.url, self.server.address.token)

    def send(self, path, body, content_type=JSON, method="POST"):
        headers = {"Content-Type": content_type} if content_type else {}
        status, received, content = self.server.send(path, body, method, headers)
        return Answer(status, json.loads(content), received["Content-Type"])

    def headers_for(self, path, body, headers):
        return self.server.send(path, body, headers=headers | {"Content-Type": JSON})[1]


class Runtime:
    """An exported folder, loaded in a process of its own."""

    def __init__(self, platform, folder, python=sys.executable, environment=None):
        command = [python, "-I", Path(__file__).with_name("runtime.py"), platform, folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes)
        self._lock = Lock()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def call(self, event):
        """{"result": what the handler returned}, or {"error": the text of what it raised}."""
        with self._lock:
            print(json.dumps(event), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())


class Exports(Host):
    """A deployment for each round, behind a gateway that picks one by the path."""

    def __init__(self, project, runtimes):
        self._project, self._runtimes = project, runtimes

    def runtime(self, path):
        """A path that names no round goes to some deployment all the same, which must refuse it."""
        task, version, *_ = [*path.split("/")[2:], ""]
        rounds = self._project.rounds()
        of_task = [each for each in rounds if each.task == task] or rounds
        return self._runtimes[next((each for each in of_task if each.version == version), of_task[-1])]


class Lambda(Exports):
    cannot = NO_DOCUMENT

    def send(self, path, body, content_type=JSON, method="POST"):
        is_base64 = content_type != JSON or not body.isascii()
        event = {
            "version": "2.0",
            "rawPath": path,
            "headers": {"content-type": content_type} if content_type else {},
            "requestContext": {"http": {"method": method, "path": path}},
            "body": (base64.b64encode(body) if is_base64 else body).decode(),
            "isBase64Encoded": is_base64,
        }
        result = self.runtime(path).call(event)["result"]
        return Answer(result["statusCode"], json.loads(result["body"]), result["headers"]["Content-Type"])

    def headers_for(self, path, body, headers):
        event = {"path": path, "httpMethod": "POST", "headers": headers | {"Content-Type": JSON}, "body": body.decode()}
        return self.runtime(path).call(event)["result"]["headers"]


class HuggingFace(Exports):
    """An endpoint sends every error with status 400. The status compared here is the one inside the error."""

    cannot: ClassVar = {
        **NO_DOCUMENT,
        "routes": "an endpoint has one URL, and its handler is not told the path",
        "bytes": 'the endpoint parses the body itself, and passes on only a JSON object with "inputs"',
    }

    def send(self, path, body, content_type=JSON, method="POST"):
        request = json.loads(body)
        is_wrapped = isinstance(request, dict) and "inputs" in request
        outcome = self.runtime(path).call(request if is_wrapped else {"inputs": request})
        if "result" in outcome:
            return Answer(200, outcome["result"])
        error = json.loads(outcome["error"])
        return Answer(error["code"], error)


@contextmanager
def running(name, project):
    if name not in PLATFORMS:
        with serving(project, "--all", "--backend", name, **VARIABLES) as server:
            yield HttpServer(server, NO_DOCUMENT if name == "torchserve" else {})
        return
    with ExitStack() as stack:
        runtimes = {}
        for round in project.rounds():
            folder = project.root / name / round.name
            export(round, PLATFORMS[name], folder, insights=round.name in EXPLAINED)
            runtimes[round] = stack.enter_context(Runtime(name, folder, environment=os.environ | VARIABLES))
        yield (Lambda if name == "lambda" else HuggingFace)(project, runtimes)
