"""What a killed launcher leaves, and the log of one that runs for long."""

import shutil
import subprocess
import sys

import psutil

from shared.server import leftovers
from shared.server.log import rotate
from tests.support.servers import environment

from .calls import eventually, has_ended

LAUNCHER = """
import pathlib, subprocess, sys
from shared.archive.unpacking import scratch_directory
from shared.server import leftovers
with leftovers.watched(directory := pathlib.Path(sys.argv[1])):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    scratch = scratch_directory(directory)
    pathlib.Path(scratch.name, "weights").touch()
    print(child.pid, flush=True)
    input()
"""


def test_the_next_start_clears_what_a_dead_launcher_left_and_spares_a_live_one(tmp_path):
    (directory := tmp_path / "state/server-1").mkdir(parents=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", LAUNCHER, directory], env=environment(), **pipes) as launcher:
        child = psutil.Process(int(launcher.stdout.readline()))
        assert not leftovers.clear_dead(directory.parent)
        assert not leftovers.clear_dead(shutil.copytree(directory.parent, tmp_path / "copy"))
        assert not has_ended(child) and list(directory.glob(".rs-*"))
        (ledger,) = map(str, directory.glob("launch-*"))
        (watchdog,) = (each for each in psutil.process_iter(["cmdline"]) if ledger in (each.info["cmdline"] or ()))
        watchdog.kill()
        launcher.kill()
    assert leftovers.clear_dead(directory.parent)
    eventually(lambda: has_ended(child))
    assert not list(directory.iterdir())


def test_a_log_is_rotated_under_its_writers(tmp_path):
    with (log := tmp_path / "server.log").open("ab", buffering=0) as writer:
        for line in (b"first\n", b"second\n", b"third\n"):
            writer.write(line)
            rotate(log, 10)
    assert ((tmp_path / "server.log.1").read_text(), log.read_text()) == ("first\nsecond\n", "third\n")
