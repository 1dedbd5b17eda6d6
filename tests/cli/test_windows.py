"""What the command line does on Windows. tests/hosts has `predict` and `explain`, which need a server."""

import json
import sys

import pytest

from shared.cli._main import main
from tests.signatures.cases import REPLY, REQUEST, SECRET
from tests.support.servers import roundserve
from tests.support.windows import AS_ON_WINDOWS


@pytest.mark.parametrize("command", ["serve", "tune", "build", "keys"])
def test_a_command_that_needs_posix_says_to_use_wsl(command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "win32")
    assert main([command]) == 1
    assert "wsl --install" in capsys.readouterr().err


def test_the_client_imports_and_a_reply_verifies(tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"request": REQUEST, "reply": REPLY}))
    done = roundserve(tmp_path, "verify", "hs", "--rows", "rows.jsonl", command=AS_ON_WINDOWS, ROUNDSERVE_SECRET=SECRET)
    assert done.stdout.startswith("Verified 1: hs/r4"), done.stderr
