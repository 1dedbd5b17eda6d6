"""What a release stored opens whole under today's code: with no checkpoint, the same digests and the same answers."""

import json
import shutil
import subprocess

import pytest

from tests.conformance.hosts import Runtime
from tests.server.namespaces import run_isolated
from tests.support.projects import CHECKOUT

from . import usage
from .installed import User, require
from .usage import REQUESTS, TEXT, check_answers, check_kept, json_lines

pytestmark = pytest.mark.server


def digests(rows):
    return {row["round"]: row["digest"] for row in rows}


def locked_digests(user):
    locks = {name: json.loads((user.project / "tasks" / name / "round.lock").read_text()) for name in REQUESTS}
    assert all("format" in lock for lock in locks.values())
    return {name: lock["digest"] for name, lock in locks.items()}


@pytest.mark.parametrize("backend", ["torchserve", "fastapi", "ray"])
def test_serve_with_the_network_cut(user, release, backend):
    case = json.dumps([backend, user.site, user.home, release / "then.json"], default=str)
    run_isolated("tests/releases/offline_cases.py", CASE=case)


def test_list_and_build_take_the_archives_as_they_are_and_lock_them(user, then):
    check_kept(user.rows("list", "--json"), [row | {"code": "older"} for row in then["list"]])
    user.run("build", "--all")
    assert locked_digests(user) == digests(then["list"])
    user.run("build", "--all", "--locked")


def test_repack_keeps_every_digest_and_answer(upgraded, then):
    upgraded.run("build", *REQUESTS, "--repack")

    assert not any(usage.archives(upgraded)[name] == content for name, content in then["archives"].items())
    check_kept(upgraded.rows("list", "--json"), [row | {"code": "current"} for row in then["list"]])
    assert locked_digests(upgraded) == digests(then["list"])
    # The hand-written handler now runs the released settings.py over today's modules.
    for backend, rounds in (("fastapi", usage.STANDARD), ("torchserve", usage.OWN_CODE)):
        with upgraded.serving(backend, *rounds) as server:
            found = usage.answers(server, rounds, [*usage.EXPLAINED, "qa/r1"])
        check_answers(upgraded, found, then["answers"])
    reply, parts = found["handwritten/r1"], [TEXT["hypothesis"], found["handwritten/r1"]["prob"]]
    secret = json.loads(upgraded.secrets.read_text())["keys"][-1]["secret"]
    program = "import json, roundserve; print(roundserve.generate_response_signature(*json.loads(input())))"
    assert upgraded.python("-c", program, input=json.dumps([3, 1, secret, parts])).strip() == reply["signed"]


@pytest.mark.parametrize("platform", usage.PLATFORMS)
@pytest.mark.parametrize("exporter", ["release", "today"])
def test_exports(user, release, then, platform, exporter):
    found = {}
    for name in usage.EXPORTED:
        folder = (release if exporter == "release" else user.home) / platform / name
        if exporter == "today":
            usage.export(user, name, platform, folder)
        with Runtime(platform, folder, environment=user.environment) as runtime:
            found[name] = runtime.call(REQUESTS[name] if platform == "lambda" else {"inputs": REQUESTS[name]})["result"]
            if platform == "lambda" and name in usage.EXPLAINED:
                found[f"{name} insight"] = runtime.call(usage.insight_of(name))["result"]
    check_answers(user, found, then["answers"])


def test_a_containers_store_gives_the_same_answers_and_refuses_insights(user, then):
    user.run("export", *usage.EXPORTED, "--for", "container", "--out", image := user.home / "image")
    with User(image, user.home).serving("fastapi", "--store", image / "archives", "--all") as server:
        check_answers(user, usage.answers(server, usage.EXPORTED, explained=[]), then["answers"])
        assert server.send("POST", "/explanations/sentiment", TEXT)[0] == 422


def test_score_and_compare(user, then):
    check_kept({name: usage.score(user, name) for name in usage.SCORED}, then["score"])
    check_kept(usage.compare(user), then["compare"])


def test_promote_with_and_without_a_server(user, then):
    user.run("promote", "hs/r2")
    with user.serving("fastapi", "sentiment", "hs/r2") as server:
        for name in ("sentiment/r2", "sentiment/r1"):
            user.run("promote", name)
            check_kept(server.ask("sentiment", TEXT), then["answers"][name])
    assert [row["current"] for row in user.rows("list", "hs", "--json")] == [True, False]


def test_a_running_server_has_the_released_commands_routes_metrics_and_playground(user, then):
    with user.serving("fastapi", "sentiment/r1", "sentiment/r2", "embed", "entities") as server:
        check_kept(usage.ask_by_command(user), then["commands"])
        if then["attempts"]:
            check_kept(usage.attempts(user), then["attempts"])
        program = "import sys, roundserve; print(roundserve.Client(sys.argv[1], 'sentiment', token=input())"
        program += ".predict(sys.argv[2]).label)"
        label = user.python("-c", program, f"http://127.0.0.1:{server.port}", TEXT["hypothesis"], input=server.token)
        assert label.strip() == then["answers"]["sentiment/r1"]["label"]
        for call, (status, reply) in then["routes"]:
            found = server.send(*call)
            assert found[0] == status, (call, found)
            if call[1] == "/openapi.json":
                assert all(found[1]["paths"][path].keys() >= each.keys() for path, each in reply["paths"].items())
            elif not isinstance(reply, str):
                check_kept(found[1], reply if status == 200 else {"code": status, "type": reply["type"]}, call[1])
        assert set(usage.metric_names(server)) >= set(then["metrics"])
    answered = {(method, path) for (method, path, _), (status, _) in then["routes"] if status == 200}
    assert answered >= {("POST", "/api/relik"), ("POST", "/v1/embeddings"), ("DELETE", "/models/sentiment/r2")}


def test_the_playgrounds_download_verifies_and_scores(user, then):
    require(then["attempts"], "Chromium is not installed")
    (user.project / "attempts.jsonl").write_text(json_lines(then["attempts"]))
    assert "Verified 1: sentiment/r1" in user.run("verify", "sentiment", "--rows", "attempts.jsonl")
    (scored,) = user.rows("score", "sentiment", "attempts.jsonl")
    assert scored["prediction"] == then["attempts"][0]["reply"]["label"]
    user.run("examples", "import", "attempts.jsonl")
    (kept,) = map(json.loads, user.run("examples", "list", "--json").splitlines())
    assert (kept["verified"], kept["label"], kept["reply"]) == (True, "negative", then["attempts"][0]["reply"])


VERIFY_IN_PYTHON = """
import json, sys
from roundserve import VerificationError, verify
for row in map(json.loads, sys.stdin):
    try:
        verify(row["request"], row["reply"], task=row["reply"]["task"], round_id=None, model=row["model"])
        print("yes")
    except VerificationError:
        print("no")
"""
VERIFY_IN_NODE = """
import { readFileSync } from "node:fs";
import { VerificationError, liveSecrets, verify } from "./shared/verify.mjs";
const secret = liveSecrets(readFileSync(process.env.ROUNDSERVE_SECRETS_FILE, "utf8"));
for (const { request, reply, model } of readFileSync(0, "utf8").trim().split("\\n").map((row) => JSON.parse(row))) {
  try {
    verify(request, reply, { task: reply.task, roundId: null, secret, model });
    console.log("yes");
  } catch (error) {
    console.log(error instanceof VerificationError ? "no" : error);
  }
}
"""


@pytest.mark.parametrize("verifier", ["python", "node", "command"])
def test_replies_verify_unless_their_key_is_retired(user, then, verifier):
    signed = [(name, then["answers"][name]) for name in ("sentiment/r2", "qa/r1", "overriding/r1")]
    signed += [("sentiment/r1", then["keys"][state]) for state in ("rotated", "retired")]
    listed = digests(then["list"])
    rows = json_lines({"request": REQUESTS[name], "reply": reply, "model": listed[name]} for name, reply in signed)
    if verifier == "command":
        said = user.run("verify", "sentiment", "qa", "overriding", "--rows", "-", input=rows, status=1)
        assert (said.count("Verified 1:"), said.count("Line")) == (4, 1)
        assert said.startswith("Line 5:") and "retired" in said
        assert user.run("keys", "list") == then["keys"]["list"]
        check_answers(user, then["answers"], then["answers"])  # Dynabench's scheme too
        return
    if verifier == "node":
        require(shutil.which("node"), "Node is not installed")
        command = ["node", "--input-type=module", "--eval", VERIFY_IN_NODE]
        said = subprocess.check_output(command, input=rows, cwd=CHECKOUT, env=user.environment, text=True)
    else:
        said = user.python("-c", VERIFY_IN_PYTHON, input=rows)
    assert said.split() == ["yes", "yes", "yes", "yes", "no"]


def test_a_backend_that_stays_on_the_release_verifies_after_todays_rotation(user, release, then):
    user.run("keys", "rotate")
    check_answers(User(release / "site", user.home), then["answers"], then["answers"])


def test_a_private_key_troubles_neither_the_releases_archives_nor_its_commands(user, release, then):
    user.run("keys", "rotate", "--signature", "ed25519")
    jwks, released = user.run("keys", "public"), User(release / "site", user.home)
    newest = released.run("keys", "rotate").splitlines()[-1].split()[0]
    assert user.run("keys", "public") == jwks
    with Runtime("lambda", release / "lambda/sentiment/r1", environment=user.environment) as runtime:
        reply = runtime.call(TEXT)["result"]
    assert reply["key_id"] == newest
    assert released.run("verify", "sentiment", "--rows", "-", input=json_lines([{"request": TEXT, "reply": reply}]))


def test_the_releases_replies_recompute_on_its_archives(user, then):
    names = ("sentiment/r2", "qa/r1", "overriding/r1")
    rows = json_lines({"request": REQUESTS[name], "reply": then["answers"][name]} for name in names)
    assert user.run("verify", *names, "--rows", "-", "--recompute", input=rows).count("gives the same") == len(names)


def test_open_embedder(user, then):
    program = "import sys, roundserve; print(roundserve.open_embedder(sys.argv[1]).encode(sys.argv[2:]).tolist())"
    vectors = json.loads(user.python("-c", program, "archives/embed-r1.mar", *REQUESTS["embed/r1"]["sentences"]))
    check_kept(vectors, then["answers"]["embed/r1"]["sentence_embeddings"])
