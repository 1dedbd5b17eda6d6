"""A version of roundserve, installed as users install it, and driven only as they can drive it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.projects import CHECKOUT
from tests.support.servers import free_ports


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def git(*words):
    require(shutil.which("git"), "needs git, to install the released commits")
    done = subprocess.run(["git", "-C", CHECKOUT, *words], capture_output=True)
    require(not done.returncode, f"needs the git history, to install the released commits: {done.stderr.decode()}")
    return done.stdout


def install(folder, commit=None):
    """Put a commit, or else the working tree, in `folder`/source, and install that in `folder`/site."""
    (source := folder / "source").mkdir()
    if commit:
        subprocess.run(["tar", "-x", "-C", source], input=git("archive", commit), check=True)
    else:
        for name in git("ls-files", "-z", "--cached", "--others", "--exclude-standard").decode().split("\0"):
            if (CHECKOUT / name).is_file():
                (source / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(CHECKOUT / name, source / name)
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return folder / "site"


@dataclass(frozen=True)
class User:
    """Runs the package in `site`, in `home`/project, with the secrets of `home`."""

    site: Path
    home: Path

    @property
    def project(self):
        return self.home / "project"

    @property
    def secrets(self):
        return self.home / "secrets.json"

    @property
    def environment(self):
        variables = {"PYTHONPATH": self.site, "ROUNDSERVE_SECRETS_FILE": self.secrets, "HF_HUB_OFFLINE": 1}
        variables["XDG_STATE_HOME"] = self.home / "state"
        return os.environ | {name: str(value) for name, value in variables.items()}

    def python(self, *words, input=None, status=0):
        """Standard output, of a run that must end with this status."""
        options = {"cwd": self.project, "env": self.environment, "capture_output": True, "text": True}
        done = subprocess.run([sys.executable, *map(str, words)], input=input, **options)
        assert done.returncode == status, (words, done.stdout, done.stderr)
        return done.stdout

    def run(self, *words, **options):
        return self.python("-m", "roundserve", *words, **options)

    def rows(self, *words):
        return [json.loads(line) for line in self.run(*words).splitlines()]

    @contextmanager
    def started(self, *words):
        """The first line that a command prints, while it runs."""
        command = [sys.executable, "-m", "roundserve", *map(str, words)]
        options = {"cwd": self.project, "env": self.environment, "stdout": subprocess.PIPE, "text": True}
        with tempfile.TemporaryFile("w+") as errors, subprocess.Popen(command, stderr=errors, **options) as process:
            try:
                line = process.stdout.readline()
                errors.seek(0)
                assert line, errors.read()
                yield line
            finally:
                process.terminate()
                process.communicate()

    @contextmanager
    def serving(self, backend, *words):
        port = free_ports()
        with self.started("serve", *words, "--backend", backend, "--port", port) as line:
            assert line.startswith("Ready")
            yield Server(port, next(self.home.glob(f"**/server-{port}")))


@dataclass(frozen=True)
class Server:
    port: int
    state: Path

    @property
    def token(self):
        return (self.state / "authorization").read_text().split()[-1]

    def send(self, method, path, body=None):
        """[status, reply]. The path decides among the inference, management and metrics ports."""
        offset = {"models": 1, "metrics": 2}.get(re.split("[/?]", path)[1], 0)
        token = json.loads((self.state / "server.json").read_text())["management_token"] if offset == 1 else self.token
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        content = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port + offset}{path}", content, headers, method=method
        )
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            text = response.read().decode()
            return [response.status, json.loads(text) if text.startswith(("{", "[")) else text]

    def ask(self, round, body):
        status, reply = self.send("POST", f"/predictions/{round}", body)
        assert status == 200, reply
        return reply
