"""Ray listens on many ports and, left alone, calls out. Its tests run where there is no way out or in."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.projects import CHECKOUT

# With a process namespace too, every process inside ends when the first one does.
UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
INSIDE = "TESTS_IN_NAMESPACE"


def isolated(*command, **variables):
    """The arguments of `subprocess.run` that run the command in namespaces of its own."""
    script = 'ip link set lo up && mount -t tmpfs tmpfs /dev/shm && "$@"'
    variables |= {INSIDE: "1", "RAY_TMPDIR": "/dev/shm", "RAY_USAGE_STATS_ENABLED": "0"}
    return {"args": [*UNSHARE, "sh", "-c", script, "sh", *command], "cwd": CHECKOUT, "env": os.environ | variables}


def run_isolated(*words, **variables):
    """Run pytest with these arguments in namespaces of its own, and fail if it does."""
    possible = shutil.which("ip") and shutil.which("unshare") and not subprocess.run([*UNSHARE, "true"]).returncode
    if not possible and os.environ.get("CI") != "true":
        pytest.skip("needs root, unshare and iproute2, to keep Ray in a network namespace")
    command = isolated(sys.executable, "-m", "pytest", "-q", "--tb=short", *words, **variables)
    # Linux shares the CPUs by session first. In ours, other tests would starve a server's threads of low priority.
    done = subprocess.run(**command, capture_output=True, text=True, start_new_session=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr


def check_isolated():
    assert os.environ.get(INSIDE), "run these through tests/server/test_ray.py"
    for family in ("-4", "-6"):
        assert not subprocess.check_output(["ip", family, "route", "show", "default"])


def attempts_to_leave():
    """How many connections the kernel has refused in this namespace for want of a route."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])
