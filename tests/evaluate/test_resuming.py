"""An interrupted `score --out` ends with the same file and metrics as one that ran through."""

import fcntl
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile

import pytest
from filelock import FileLock

from shared.errors import DataError
from shared.evaluate.score import scoring
from shared.evaluate.score.locking import sole_writer
from tests.evaluate.conftest import TEXTS, write_csv
from tests.support.projects import CHECKOUT

KILLED_MID_ROW = """
import os, signal, sys
from shared.cli._main import main
from shared.evaluate.score.resuming import ResumableFile

whole = ResumableFile.append
def append(self, text):
    if self.tally.rows > 300:
        with open(sys.argv[-1], "ab") as file:
            file.write(text[:5000])
        os.kill(os.getpid(), signal.SIGKILL)
    whole(self, text)
ResumableFile.append = append
main(sys.argv[1:])
"""


@pytest.fixture
def source(tmp_path):
    records = [{"text": f"{TEXTS[at % 60]}\n{at}", "label": at % 2, "note": "é" * 1500} for at in range(700)]
    return write_csv(tmp_path / "in.csv", records)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.fault
def test_it_goes_on_after(roundserve, source, out, tmp_path, monkeypatch, fault):
    whole = roundserve("score", "sentiment/r1", source, "--out", tmp_path / "whole.csv")
    words = ["score", "sentiment/r1", source, "--out", out]
    options = {"env": os.environ | {"PYTHONPATH": str(CHECKOUT), "TMPDIR": str(tmp_path)}, "capture_output": True}
    if fault == "kill":
        assert subprocess.run([sys.executable, "-c", KILLED_MID_ROW, *words], **options).returncode == -signal.SIGKILL
    else:
        options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_001, 1_000_001))
        stopped = subprocess.run([sys.executable, "-m", "shared", *words], **options)
        assert stopped.returncode == 1
        assert b"File too large. Fix that" in stopped.stderr and b"Traceback" not in stopped.stderr

    assert bool(list(tmp_path.glob("rs-*"))) == (fault == "kill")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    left = list(tmp_path.glob("rs-*"))
    resumed = roundserve(*words)

    assert not any(path.exists() for path in left)
    assert "after row 256" in resumed.err
    assert out.read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert resumed.out == whole.out and "accuracy" in whole.out
    assert [path.name for path in tmp_path.glob("*out.csv*")] == ["out.csv"]


@pytest.fixture
def unfinished(roundserve, source, out, monkeypatch):
    def run_one_batch(service, scorer, rows):
        if rows[0].line > 2:
            raise KeyboardInterrupt
        return run(service, scorer, rows)

    run = scoring.run
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "run", run_one_batch)
        roundserve("score", "sentiment/r1", source, "--out", out, status=130)


@pytest.mark.usefixtures("unfinished")
def test_it_does_not_go_on_with_anything_else(roundserve, source, out, tmp_path):
    before, progress = out.read_bytes(), tmp_path / "out.csv.progress"
    other = tmp_path / "other.csv"
    other.write_bytes(source.read_bytes().replace(b"soup", b"soap"))

    def refusal(round="sentiment/r1", file=source, flags=()):
        return roundserve("score", round, file, "--out", out, *flags, status=1).err

    assert "the input file changed" in refusal(file=other)
    assert "the round changed" in refusal(round="sentiment/r2")
    assert "the flags changed" in refusal(flags=["--label-column", ""])
    with FileLock(tmp_path / ".out.csv.lock"):
        assert "another roundserve is writing" in refusal()
    assert out.read_bytes() == before
    out.write_bytes(before[:-9])
    assert "was edited" in refusal()
    progress.write_text(json.dumps(json.loads(progress.read_text()) | {"format": 2}))
    assert "upgrade roundserve" in refusal()
    assert "700" in roundserve("score", "sentiment/r1", other, "--out", out, "--overwrite").out


def test_a_lock_file_that_was_deleted_meanwhile_does_not_count(out, monkeypatch):
    """The second run opens the first one's file. Before it locks that, the first ends and a third starts."""
    first, third, flock = sole_writer(out), sole_writer(out), fcntl.flock

    def flock_late(*arguments):
        monkeypatch.undo()
        first.__exit__(None, None, None)
        third.__enter__()
        flock(*arguments)

    first.__enter__()
    monkeypatch.setattr(fcntl, "flock", flock_late)
    with pytest.raises(DataError, match="another roundserve is writing"), sole_writer(out):
        pass
    third.__exit__(None, None, None)
    assert not list(out.parent.iterdir())
