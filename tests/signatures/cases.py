"""Worked examples of each scheme, and the JavaScript verifier under Node."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from shared.keys import Key, PrivateKey
from shared.signing import message_of
from tests.support.projects import CHECKOUT

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_bytes())
SECRET, PRIVATE_KEY, JWKS = VECTORS["secret"], PrivateKey(VECTORS["private_key"]), VECTORS["jwks"]
REQUEST, REPLY = (VECTORS["hmac-sha256"][1][name] for name in ("request", "reply"))

# Each case is parsed, written and parsed again, as when a browser passes it on to a backend.
VERDICTS = """async ([url, name, text]) => {
  const { [name]: verify, VerificationError } = await import(url);
  const verdicts = [];
  for (const [request, reply, options] of JSON.parse(JSON.stringify(JSON.parse(text)))) {
    try {
      const given = verify(request, reply, options);
      verdicts.push((name === "verify" ? given : await given) === reply ? null : "returned something else");
    } catch (error) {
      verdicts.push(`${error instanceof VerificationError ? "refused" : error.name}: ${error.message}`);
    }
  }
  return verdicts;
}"""


def signed(request, key=SECRET, **changes):
    """`key` is a secret, or a key of either kind."""
    key = Key(key) if isinstance(key, str) else key
    reply = {**REPLY, "key_id": key.id, **changes}
    return {**reply, "signed": key.sign(message_of(request, reply))}


def node(script, value=None, cwd=None):
    """Run a module with the verifier's URL as its argument, and `value` as JSON on its input."""
    if not shutil.which("node") and os.environ.get("CI") != "true":
        pytest.skip("Node is not installed")
    command = ["node", "--input-type=module", "--eval", script, (CHECKOUT / "shared/verify.mjs").as_uri()]
    done = subprocess.run(command, input=json.dumps(value), capture_output=True, encoding="utf-8", cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


def for_javascript(cases):
    """Each (request, reply, Python's options), with JavaScript's names for those."""
    names = {"round_id": "roundId", "task_id": "taskId", "max_age": "maxAge"}
    return [
        (request, reply, {names.get(name, name): value for name, value in options.items()})
        for request, reply, options in cases
    ]


def verify_in_node(cases, function="verify", before=""):
    """For each (request, reply, Python's options): None if it verifies, else the error."""
    script = f"""import {{ readFileSync }} from "node:fs"; {before}
        console.log(JSON.stringify(await ({VERDICTS})([process.argv[1], "{function}", readFileSync(0, "utf8")])));"""
    return json.loads(node(script, for_javascript(cases)))
