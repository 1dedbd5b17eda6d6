import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import rfc8785

from shared.cli._main import main
from tests.support.projects import CHECKOUT

from .cases import JWKS, PRIVATE_KEY, REPLY, REQUEST, SECRET, VECTORS, signed

FILES = ["--request", "request", "--reply", "reply"]


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys):
    """Returns the command's exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROUNDSERVE_SECRET", SECRET)

    def run(*words, request=REQUEST, reply=REPLY):
        Path("request").write_bytes(request if isinstance(request, bytes) else json.dumps(request).encode())
        Path("reply").write_text(json.dumps(reply))
        return main(["verify", *words]), "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("words", "status", "shown"),
    [
        ("hs/r4", 0, "Verified: hs/r4, key b160e0f8"),
        ("hs --task-id 5 --model 0123456789ab --max-age 600 --expect uid=7 --expect turn:=7", 0, "Verified"),
        ("hs/r2", 1, "not hs/r2"),
        ("hs --task-id 1", 1, "task id 5"),
        ("hs --model ffffffffffff", 1, "from model"),
        ("hs --max-age 10", 1, "seconds old"),
        ("hs --expect uid:=7", 1, "not the expected"),
    ],
)
def test_the_checks(verify, words, status, shown):
    request = {"uid": "7", "turn": 7}
    found, output = verify(
        *words.split(), *FILES, request=request, reply=signed(request, issued_at=int(time.time()) - 20)
    )
    assert (found, shown in output) == (status, True), output


@pytest.mark.parametrize(
    ("body", "text", "flags"),
    [
        ("\ufeffcrème\r\n", "crème\r\n", []),
        ("42", "42", []),
        ("{sic} good", "{sic} good", []),
        ('"Good"', "Good", []),
        ('"Good"', '"Good"', ["--plain"]),
    ],
)
def test_a_plain_text_request(verify, body, text, flags):
    assert verify("hs/r4", *FILES, *flags, request=body.encode(), reply=signed(text))[0] == 0


def test_a_field_given_twice_is_refused(verify):
    status, output = verify("hs", *FILES, request=b'{"text": "a", "text": "b"}', reply=signed({"text": "b"}))
    assert (status, "given twice" in output) == (1, True)


def test_rows_may_mix_rounds_and_each_fault_is_named(verify):
    rows = [*VECTORS["hmac-sha256"], {"request": "text", "reply": signed("text", round_id=2)}]
    good = "".join(json.dumps(row) + "\r\n" for row in rows)
    Path("rows").write_text(good + "\n", encoding="utf-8-sig")
    status, output = verify("hs", "nli/r12", "sentiment", "--rows", "rows")
    assert (status, output.count("Verified 1: ")) == (0, 4)

    Path("rows").write_text(good + json.dumps({"request": {}, "reply": REPLY}) + "\n{cut\n[]\n")
    status, output = verify("hs/r4", "nli", "sentiment", "--rows", "rows")
    assert status == 1
    assert [line[:7] for line in output.splitlines() if line.startswith("Line")] == [f"Line {n}:" for n in (4, 5, 6, 7)]
    assert "4 of 7 rows did not verify" in output

    Path("rows").write_text("\n")
    assert verify("hs", "--rows", "rows") == (1, "roundserve: there are no rows to verify\n")


def test_the_dynabench_scheme_only_when_asked(verify):
    vector = VECTORS["dynabench-sha1"][0]
    files = {"request": vector, "reply": REPLY | vector}
    asked = ["--dynabench", "sequence_classification", "--task-id", "5"]
    assert verify("hs/r2", *FILES, *asked, **files)[0] == 0
    assert "does not match" in verify("hs/r3", *FILES, *asked, **files)[1]
    assert "another scheme" in verify("hs/r2", *FILES, **files)[1]
    assert "needs one TASK/rN" in verify("hs", *FILES, *asked, **files)[1]
    assert "signs no time" in verify("hs/r2", *FILES, *asked, "--max-age", "5", **files)[1]


def test_verifying_needs_only_rfc8785(verify, tmp_path):
    """Without site-packages, any import of torch, numpy or tqdm fails."""
    verify("hs", *FILES)
    (tmp_path / "rfc8785").symlink_to(Path(rfc8785.__file__).parent)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(CHECKOUT)])}

    def python(*words):
        return subprocess.run([sys.executable, "-S", *words], env=variables, capture_output=True, text=True)

    assert "No module named 'torch'" in python("-c", "import torch").stderr
    assert python("-c", "from shared import verify; from shared.client import Client").stderr == ""
    assert python("-m", "shared", "verify", "hs/r4", *FILES).stdout.startswith("Verified")
    Path("jwks").write_text(json.dumps(JWKS))
    verify("hs", *FILES, reply=signed(REQUEST, PRIVATE_KEY))
    assert "pip install cryptography" in python("-m", "shared", "verify", "hs", *FILES, "--jwks", "jwks").stderr


def test_with_a_jwks_only_its_keys_count(verify):
    words, reply = ["hs/r4", *FILES, "--jwks", "jwks"], signed(REQUEST, PRIVATE_KEY)
    Path("jwks").write_text(json.dumps(JWKS), encoding="utf-8-sig")
    assert verify(*words, reply=reply) == (0, f"Verified: hs/r4, key {PRIVATE_KEY.id}\n")
    assert "does not match" in verify(*words, reply=reply | {"label": "hate"})[1]
    assert "unknown key" in verify(*words, reply=REPLY)[1]
    Path("jwks").write_text("{}")
    assert "keys public" in verify(*words, reply=REPLY)[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([*FILES, "--expect", "uid=other", "--expect", "uid=7"], "names a field twice"),
        (["--rows", "request", "--reply", "reply"], "go with --request"),
        (["--request", "-"], "cannot be both"),
        (["--rows", ""], "Is a directory"),
        ([*FILES, "--store", "."], "go with --recompute"),
        ([*FILES, "--recompute", "--tolerance", "nan"], "at least 0"),
    ],
)
def test_no_flag_is_dropped_in_silence(verify, words, cause):
    status, output = verify("hs", *words, request={"uid": "7"}, reply=signed({"uid": "7"}))
    assert (status, cause in output) == (1, True), output
