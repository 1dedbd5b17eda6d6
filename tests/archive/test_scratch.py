"""Scratch folders outlive a killed process only until the next one makes its own."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from shared.archive.unpacking import scratch_directory
from tests.support.projects import CHECKOUT

HOLDER = """
import sys
from pathlib import Path
from shared.archive.unpacking import scratch_directory
with scratch_directory() as name:
    Path(name, "weights").touch()
    print(name, flush=True)
    sys.stdin.read()
"""


@pytest.mark.fault
def test_only_a_dead_process_s_folder_is_cleared(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    released = Path(tempfile.mkdtemp(prefix="rs-"))  # an earlier release holds no lock, dead or alive
    (released / "weights").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", HOLDER], cwd=CHECKOUT, text=True, **pipes) as holder,
        scratch_directory() as ours,
    ):
        theirs = Path(holder.stdout.readline().strip())
        Path(ours, "weights").touch()
        scratch_directory().cleanup()
        assert {path.parent for path in tmp_path.glob("*/weights")} == {released, Path(ours), theirs}
        holder.kill()
        holder.wait()
        scratch_directory().cleanup()
        assert set(tmp_path.iterdir()) == {released, Path(ours)}
