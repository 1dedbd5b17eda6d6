"""Runs the commands of docs/guide.md, and the backends of docs/signatures.md."""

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

import openpyxl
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
    shutil.copytree(checkpoint("bert", labels=("NEGATIVE", "POSITIVE")), "checkpoint")
    reference, book = Reference("checkpoint"), openpyxl.Workbook()
    names = [["Violating", "OK"][reference.logits(text).argmax()] for text in SENTENCES]
    book.active.append(["id", "text", "label"])
    for at, (text, name) in enumerate(zip(SENTENCES, names, strict=True)):
        book.active.append([f"post-{at}", text, name])
    book.save("posts.xlsx")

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
                if server and words[0] in ("promote", "rollback"):
                    served.append(server.send("/predictions/posts", {"text": "Bad."})[1]["Roundserve-Round"])

    assert served == ["posts/r2", "posts/r1"]
    header, *rows = openpyxl.load_workbook("scored.xlsx").active.values
    assert [row[header.index("prediction")] for row in rows] == names
    assert "posts/r2" in Path("comparison.html").read_text() and Path("mistakes.html").is_file()
    assert re.search(r"(?m)^posts/r1 +loaded .*\nposts/r2 +default ", printed["status"])
    assert re.findall(r"Z  (\w+)  posts/(r\d)", printed["history"]) == [
        ("promote", "r1"),
        ("promote", "r2"),
        ("rollback", "r1"),
    ]
    assert "min_recall of Violating" in printed["history"]
    assert printed["verify"] == f"Verified: posts/r1, key {ours['1f0c93ab']}\n"
    assert "retired" in printed["keys"]
    assert 'round="r1"' in printed["curl"]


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
