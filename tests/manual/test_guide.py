"""Runs the commands of docs/guide.md, and the backends of docs/signatures.md."""

import csv
import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from shared import VerificationError
from shared.cli._main import main
from shared.keys import read_keys
from shared.project.project import Project
from tests.signatures.cases import node, signed
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.manual import blocks
from tests.support.projects import CHECKOUT, SECRET
from tests.support.servers import serving


@pytest.mark.server
def test_the_guide(tmp_path, monkeypatch, capsys, checkpoint):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROUNDSERVE_SECRETS_FILE", str(tmp_path / "secrets.json"))
    for seed, month in enumerate(["january", "february"]):
        shutil.copytree(checkpoint("bert", seed=seed), f"runs/{month}/checkpoint-500")
    better = Reference("runs/february/checkpoint-500")
    with Path("reviews.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(text, ["negative", "positive"][better.logits(text).argmax()], "web") for text in SENTENCES]
        csv.writer(file).writerows([("text", "label", "source"), *rows])

    served, printed, ours = [], {}, {}
    with ExitStack() as servers:
        server = None
        for line in "".join(blocks("guide.md", "sh")).splitlines():
            typed = re.sub(r"808[02]|1f0c93ab", lambda found, ours=ours: ours[found[0]], line)
            program, *words = shlex.split(typed)
            capsys.readouterr()
            if program == "cd":
                os.chdir(*words)
            elif program != "roundserve":
                printed[program] = subprocess.check_output(["bash", "-o", "pipefail", "-c", typed], text=True)
            elif words[0] == "serve":
                server = servers.enter_context(serving(Project.find(), *words[1:]))
                port = urlsplit(server.address.url).port
                ours = {
                    "8080": str(port),
                    "8082": str(port + 2),
                    "1f0c93ab": read_keys(tmp_path / "secrets.json")[0].id,
                }
            else:
                assert main(words) == 0, (line, capsys.readouterr())
                printed[words[0]] = capsys.readouterr().out
                if server and words[0] == "promote":
                    served.append(server.send("/predictions/reviews", {"text": "Bad."})[1]["Roundserve-Round"])

    assert served == ["reviews/r2", "reviews/r1"]
    with Path("scored.csv").open(newline="", encoding="utf-8-sig") as file:
        assert [row["text"] for row in csv.DictReader(file)] == SENTENCES
    assert "reviews/r2" in Path("report.html").read_text()
    assert re.search(r"^reviews/r2 +yes ", printed["list"], re.MULTILINE)
    assert printed["verify"] == f"Verified: reviews/r1, key {ours['1f0c93ab']}\n"
    assert "retired" in printed["keys"]
    assert 'round="r2"' in printed["curl"]


def test_the_python_backend_stops_a_replay():
    backend = {}
    (code,) = [each for each in blocks("signatures.md", "python") if "SCHEMA" in each]
    exec(code.replace("from roundserve", "from shared"), backend)
    database = sqlite3.connect(":memory:")
    database.execute(backend["SCHEMA"])
    request = {"text": "Nice", "uid": "a-17", "nonce": "c0ffee"}
    reply = signed(request, SECRET, issued_at=int(time.time()))
    with pytest.raises(VerificationError, match="uid"):
        backend["accept"](request, reply, "b-2", database)
    assert backend["accept"](request, reply, "a-17", database) == "nothate"
    with pytest.raises(VerificationError, match="used before"):
        backend["accept"](request, reply, "a-17", database)
    database.close()


def test_the_javascript_backend():
    request = {"text": "Nice", "uid": "a-17"}
    arguments = json.dumps([request, signed(request, SECRET, issued_at=int(time.time())), "a-17"])
    (backend,) = [each for each in blocks("signatures.md", "js") if "function accept" in each]
    assert node(f"{backend}console.log(accept(...{arguments}))", cwd=CHECKOUT / "shared") == "nothate\n"
