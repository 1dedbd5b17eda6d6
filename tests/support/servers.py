"""The real command line and real servers, in processes of their own."""

import http.client
import json
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from shared.project.address import Address
from shared.project.store import Store

from .projects import CHECKOUT

COMMAND = [sys.executable, "-m", "shared"]


def environment(**variables):
    return {**os.environ, "PYTHONPATH": str(CHECKOUT), **variables}


def roundserve(cwd, *words, input=None, command=COMMAND, **variables):
    """Run the command to its end; `variables` go to its environment."""
    command = [*command, *map(str, words)]
    return subprocess.run(command, cwd=cwd, env=environment(**variables), input=input, capture_output=True, text=True)


def free_ports(count=5):
    """The first of `count` free ports in a row, below the range that outgoing connections take."""
    while True:
        first = random.SystemRandom().randrange(20_000, 32_000)
        try:
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return first


@dataclass
class Server:
    address: Address
    process: subprocess.Popen | None = None
    banner: str = ""

    def send(self, path, body=None, method="POST", headers=None, auth=True, timeout=300):
        """Returns (status, headers, bytes). A body that is not bytes is sent as JSON."""
        token = {"Authorization": f"Bearer {self.address.token}"} if auth and self.address.token else {}
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = http.client.HTTPConnection(urlsplit(self.address.url).netloc, timeout=timeout)
        try:
            given = {"Content-Type": "application/json"} if headers is None else headers
            connection.request(method, path, content, given | token)
            response = connection.getresponse()
            return response.status, response.headers, response.read()
        finally:
            connection.close()

    def ask(self, path, body, status=200, **options):
        """The parsed reply, which must have this status."""
        found, _, reply = self.send(path, body, **options)
        assert found == status, reply
        return json.loads(reply)


@contextmanager
def serving(project, *words, command=COMMAND, **variables):
    """`roundserve serve WORDS` on free ports, from its Ready line until the block ends. It takes a Store too."""
    with tempfile.TemporaryFile("w+") as errors:
        store = ["--store", str(project.archives)] if isinstance(project, Store) else []
        command = [*command, "serve", *store, *words, "--port", str(free_ports())]
        cwd = project.archives.parent if store else project.root
        options = {"cwd": cwd, "env": environment(**variables), "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, stderr=errors, **options) as process:
            try:
                banner = ""
                while not (line := process.stdout.readline()).startswith("Log:") and line:
                    banner += line
                errors.seek(0)
                if "ray" in words:  # Ray prints a notice of its own when it starts many processes
                    banner = re.sub(r"(?m)^.*\(raylet\).*\n", "", banner)
                assert banner.startswith("Ready"), banner + errors.read()
                address = next(each for each in Address.announced(project) if each.pid == process.pid)
                yield Server(address, process, errors.read() + banner)
            finally:
                process.terminate()


@contextmanager
def playground(project, *words, **variables):
    """The URL of `roundserve playground WORDS`."""
    command = [*COMMAND, "playground", "--no-browser", *words]
    options = {"cwd": project.root, "env": environment(**variables), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()
    assert process.returncode == 0
