"""Stands in for a Docker engine: follows a Dockerfile in a folder, and runs its entry point in namespaces."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.server.namespaces import UNSHARE

_KNOWN = {"", "#", "FROM", "WORKDIR", "COPY", "RUN", "ENV", "USER", "EXPOSE", "HEALTHCHECK", "ENTRYPOINT"}
# The image is read-only, /tmp is empty, and no interface leads out.
_CONTAINER = """
set -e
ip link set lo up
mount --bind -o ro "$1" "$2"; cd "$2"
if [ -d borrowed ]; then mount --bind -o ro "$PACKAGES" borrowed; fi
mount -t tmpfs tmpfs /run; mkdir -p "$4"; mount --bind -o ro "$3" "$4"
mount -t tmpfs tmpfs /tmp
if [ -n "$PRIVATE" ]; then  # Python lies in a home folder: show it, and nothing else of that folder
  mkdir /run/python; mount --bind -o ro "$PYTHON" /run/python
  mount -t tmpfs tmpfs "$PRIVATE"; mkdir -p "$PYTHON"; mount --bind /run/python "$PYTHON"
fi
shift 4; exec "$@"
"""


class Image:
    def __init__(self, context, root, *, borrow_packages=False):
        """A clean virtual environment stands in for the base image. It borrows ours if torch would be fetched."""
        self.root, self.variables, self.steps = root, {}, {}
        venv.create(root / ".venv", symlinks=True, with_pip=not borrow_packages)
        if borrow_packages:  # mounted, since ours may lie in a folder that the container hides
            (root / "borrowed").mkdir()
            (next(root.glob(".venv/lib/*/site-packages")) / "ours.pth").write_text("../../../../borrowed")
        allowed = [line[1:] for line in (context / ".dockerignore").read_text().splitlines() if line.startswith("!")]
        sent = {path for pattern in allowed for each in context.glob(pattern) for path in (each, *each.rglob("*"))}
        for line in (context / "Dockerfile").read_text().splitlines():
            step, _, rest = line.partition(" ")
            self.steps[step] = rest
            if step == "COPY":
                source, target = (context / rest.split()[-2], root / rest.split()[-1])
                for path in filter(Path.is_file, sent & {source, *source.rglob("*")}):
                    (copy := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
                    Path(shutil.copy(path, copy)).chmod(0o755 if "--chmod=755" in rest else 0o600)
            elif step == "RUN" and not (borrow_packages and "pip install" in rest):
                subprocess.run(f'PATH="$PWD/.venv/bin:$PATH"; {rest}', shell=True, cwd=root, check=True)
            elif step == "ENV":
                self.variables |= dict(each.split("=") for each in rest.split())
        assert self.steps["FROM"] == f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"
        assert self.steps.keys() <= _KNOWN
        root.chmod(0o755)

    def as_user(self, *command):
        user, group = self.steps["USER"].split(":")
        variables = self.variables | {"PATH": f"{self.steps['WORKDIR']}/.venv/bin:/usr/bin:/bin"}
        dropped = ["setpriv", "--reuid", user, "--regid", group, "--clear-groups", "--no-new-privs"]
        return [*dropped, "env", "-i", *map("=".join, variables.items()), *command]

    @contextmanager
    def running(self, secrets):
        """`secrets` is mounted where the image looks for them."""
        mounts = [self.root, self.steps["WORKDIR"], secrets, Path(self.variables["ROUNDSERVE_SECRETS_FILE"]).parent]
        command = [
            *UNSHARE,
            "sh",
            "-c",
            _CONTAINER,
            "sh",
            *mounts,
            *self.as_user(*json.loads(self.steps["ENTRYPOINT"])),
        ]
        python = Path(sys.base_prefix).resolve()
        private = next((each for each in reversed(python.parents) if not each.stat().st_mode & 1), "")
        variables = os.environ | {"PYTHON": str(python), "PRIVATE": str(private)}
        variables["PACKAGES"] = sysconfig.get_path("purelib")
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout.readline().startswith("Ready")
                (first,) = psutil.Process(process.pid).children()
                yield Container(self, first)
                first.terminate()
                assert process.wait() == 0
            finally:
                process.kill()


class Container:
    def __init__(self, image, process):
        self._image, self.process = image, process

    def exec(self, *command):
        enter = ["nsenter", "--target", str(self.process.pid), "--net", "--mount", "--pid", "--wd"]
        return subprocess.run([*enter, *self._image.as_user(*command)], capture_output=True, text=True)

    def is_healthy(self):
        return self.exec(*json.loads(self._image.steps["HEALTHCHECK"].partition("CMD")[2])).returncode == 0

    def listeners(self):
        return {line.split()[3] for line in self.exec("ss", "-Hltn").stdout.splitlines()}

    def send(self, path, body=None, token=None):
        """The status and the parsed reply."""
        words = ["--json", json.dumps(body)] * bool(body) + ["-H", f"Authorization: Bearer {token}"] * bool(token)
        reply = self.exec("curl", "--silent", "--write-out", "%{http_code}", f"127.0.0.1:8080{path}", *words).stdout
        return int(reply[-3:]), json.loads(reply[:-3])
