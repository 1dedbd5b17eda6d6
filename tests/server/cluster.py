"""A Ray cluster of two machines: the head in the test's namespaces, and workers in others."""

import os
import secrets
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.support.projects import CHECKOUT

from .calls import eventually
from .namespaces import UNSHARE, check_isolated

HEAD = "10.77.0.1"
ADDRESS = f"{HEAD}:6379"
MEMBER = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else Ray looks for its own address by a route to a public one
}
"""The variables of every process that joins the cluster."""

_RAY = """
import os
from ray._private import ray_constants, services
ray_constants.ENABLE_RAY_CLUSTER = True  # that variable also forbids a second node
services.get_node_ip_address = lambda address=None: os.environ["NODE"]
from ray.scripts.scripts import main
main()
"""
_START = [sys.executable, "-c", _RAY, "start", "--block", "--num-cpus=1"]
_START += ["--object-store-memory=100000000", "--disable-usage-stats"]
_HOME = "mkdir -p $HOME && echo '{}' > $HOME/ray_bootstrap_config.yaml"  # turns the cloud-metadata probes off
_WORKER = f"""
set -e
for folder in $HIDDEN; do mount -t tmpfs tmpfs $folder; done
{_HOME}
echo isolated; read linked
ip link set lo up; ip address add $NODE/24 dev eth0; ip link set eth0 up
"$@"
"""


class Cluster:
    def __init__(self, stack: ExitStack, private: Path):
        """`private` is a folder that only the head can see. So is /dev/shm, which holds Ray's own files."""
        check_isolated()
        self._stack, self._private, self._workers = stack, private, 0
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("ROUNDSERVE_")}
        self._environment |= {"HOME": "/dev/shm/home", "TMPDIR": "/dev/shm", "PYTHONPATH": str(CHECKOUT)}
        self._environment |= {"RAY_USAGE_STATS_ENABLED": "0", "PYTHONUNBUFFERED": "1", **MEMBER}
        _ip("link add name switch type bridge", f"address add {HEAD}/24 dev switch", "link set switch up")
        command = [*_START, "--head", f"--node-ip-address={HEAD}", "--include-dashboard=false"]
        head = self._spawn(["sh", "-c", f'{_HOME} && exec "$@"', "sh", *command], NODE=HEAD)
        _await_line(head, "Ray runtime started")

    def add_worker(self):
        """Returns the first process of the new machine. Killing it kills them all."""
        self._workers += 1
        node = f"10.77.0.{1 + self._workers}"
        command = [*UNSHARE, "sh", "-c", _WORKER, "sh", *_START, f"--address={ADDRESS}", f"--node-ip-address={node}"]
        worker = self._spawn(command, NODE=node, HIDDEN=f"{self._private} /dev/shm")
        _await_line(worker, "isolated")
        cable = f"cable{self._workers}"
        _ip(f"link add name {cable} type veth peer name eth0 netns {worker.pid}", f"link set {cable} master switch up")
        print(file=worker.stdin, flush=True)
        _await_line(worker, "Ray runtime started")
        return eventually(psutil.Process(worker.pid).children)[0]

    def _spawn(self, command, **variables):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = self._stack.enter_context(
            subprocess.Popen(command, cwd="/", env=self._environment | variables, **pipes)
        )
        self._stack.callback(process.kill)  # the head's other processes end with the test's namespace
        return process


@contextmanager
def cluster(private):
    with ExitStack() as stack:
        yield Cluster(stack, private)


def _ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


def _await_line(process, words):
    output = ""
    while words not in output:
        line = process.stdout.readline()
        assert line, output
        output += line
