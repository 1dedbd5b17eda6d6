"""A full disk under each command that writes. The disk is a small tmpfs, so this needs root."""

import shutil
import subprocess
from contextlib import contextmanager, suppress

from tests.support.projects import add_round, empty_project
from tests.support.servers import roundserve


@contextmanager
def small_disk(path):
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", path], check=True)


@contextmanager
def filled(disk, leaving):
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))
    try:
        yield
    finally:
        (disk / "filler").unlink()


def full_disk(scratch, model):
    """Each command fails with the cause, leaves whole what was there, and succeeds once there is room."""
    with small_disk(scratch / "disk") as disk:
        project, secrets, out = empty_project(disk / "project"), disk / "secrets.json", disk / "scores.jsonl"
        round = add_round(project, "t/r1", model)
        (scratch / "texts.txt").write_text("the soup was cold\n" * 3000)

        def run(*words):
            return roundserve(project.root, *words, ROUNDSERVE_SECRETS_FILE=str(secrets))

        assert run("build", "t").returncode == 0
        score = ("score", "t", scratch / "texts.txt", "--out", out)
        for words, room in [(("build", "t", "--force"), 200_000), (("keys", "rotate"), 0), (score, 100_000)]:
            before = round.archive.read_bytes(), secrets.read_bytes()
            with filled(disk, room):
                failed = run(*words)
            assert (failed.returncode, "space" in failed.stderr, "Traceback" in failed.stderr) == (1, True, False), (
                failed
            )
            assert (round.archive.read_bytes(), secrets.read_bytes()) == before
            assert run(*words).returncode == 0
        assert len(out.read_text().splitlines()) == 3000
    return "build, keys rotate and score each named the cause, harmed nothing, and succeeded once there was room"
