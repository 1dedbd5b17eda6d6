"""Worked examples of both schemes, and the JavaScript verifier under Node."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from shared.keys import Key
from shared.signing import signature_of
from tests.support.projects import CHECKOUT

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_bytes())
SECRET = VECTORS["secret"]
REQUEST, REPLY = (VECTORS["hmac-sha256"][1][name] for name in ("request", "reply"))

# Each case is parsed, written and parsed again, as when a browser passes it on to a backend.
_DRIVER = """
import { readFileSync } from "node:fs";
const { verify, VerificationError } = await import(process.argv[1]);
const cases = JSON.parse(JSON.stringify(JSON.parse(readFileSync(0, "utf8"))));
console.log(JSON.stringify(cases.map(([request, reply, options]) => {
  try {
    return verify(request, reply, options) === reply ? null : "returned something else";
  } catch (error) {
    return `${error instanceof VerificationError ? "refused" : error.name}: ${error.message}`;
  }
})));
"""


def signed(request, secret=SECRET, **changes):
    reply = {**REPLY, "key_id": Key(secret).id, **changes}
    return {**reply, "signed": signature_of(request, reply, secret)}


def node(script, value=None, cwd=None):
    """Run a module with the verifier's URL as its argument, and `value` as JSON on its input."""
    if not shutil.which("node") and os.environ.get("CI") != "true":
        pytest.skip("Node is not installed")
    command = ["node", "--input-type=module", "--eval", script, (CHECKOUT / "shared/verify.mjs").as_uri()]
    done = subprocess.run(command, input=json.dumps(value), capture_output=True, encoding="utf-8", cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


def verify_in_node(cases):
    """For each (request, reply, Python's options): None if it verifies, else the error."""
    names = {"round_id": "roundId", "task_id": "taskId", "max_age": "maxAge"}
    renamed = [
        (request, reply, {names.get(name, name): value for name, value in options.items()})
        for request, reply, options in cases
    ]
    return json.loads(node(_DRIVER, renamed))
