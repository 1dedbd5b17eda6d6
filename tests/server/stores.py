"""A project's archives alone, on a disk that the server cannot write."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from shared.archive.record import Record
from shared.project.store import Store
from tests.support.servers import COMMAND, roundserve, serving

from .calls import BODY, TEXT, eventually, reading, under_load

HEAVY = ("torch", "transformers", "onnx", "ts", "model_archiver", "huggingface_hub", "captum", "safetensors", "yaml")


def copy_of(project, folder):
    return Store.at(shutil.copytree(project.archives, folder / "copied models"))


def read_only(store):
    """The command, for which the store is read-only. Root ignores modes, so it gets a mount of its own."""
    if os.geteuid() == 0 and not subprocess.run(["unshare", "--mount", "true"]).returncode:
        script = 'mount --bind -o ro "$0" "$0" && ! test -w "$0" && exec "$@"'
        return ["unshare", "--mount", "sh", "-c", script, str(store.archives), *COMMAND]
    for path in (*store.archives.iterdir(), store.archives):
        path.chmod(0o555)
    return COMMAND


def check_a_read_only_copy(store, backend, expected, **variables):
    """The store has s/r1, which is current, and s/r2. `expected` is what transformers gives each for TEXT."""
    command, before = read_only(store), {path: path.read_bytes() for path in store.archives.glob("[!.]*.*")}
    digests = {each.name: Record.load(each.archive).digest for each in store.rounds()}

    def run(*words, status=0, **more):
        done = roundserve(store.archives.parent, *words, command=command, **variables, **more)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    def listed(*words, **more):
        rows = map(json.loads, run("list", "--json", *words, **more).splitlines())
        return [(row["round"], row["current"], row["state"], row["digest"]) for row in rows]

    def check_current(name, *words, **more):
        reply = json.loads(run("predict", "s", TEXT, "--json", *words, **more))
        assert (reply["model"], reply["prob"]) == (digests[name], pytest.approx(expected[name], abs=1e-5))
        assert "100" in server.ask("/predictions/s", {"text": "a" * 101}, 413)["message"]

    flags = ("--backend", backend, "--limit", "characters=100", "--threads", "3")
    with serving(store, *flags, command=command, ROUNDSERVE_WORKERS_S_R2="2", **variables) as server:
        address = server.address
        remote = ("--url", address.url, "--management-url", address.management_url)
        tokens = {"ROUNDSERVE_TOKEN": address.token, "ROUNDSERVE_MANAGEMENT_TOKEN": address.management_token}
        check_current("s/r1")
        server.ask("/predictions/s/r2", BODY, 404)
        assert listed() == [("s/r1", True, "served", digests["s/r1"]), ("s/r2", False, "built", digests["s/r2"])]

        assert "only until it restarts" in run("promote", "s/r2")
        check_current("s/r2", "--store", store.archives)
        workers = {version: each["workers"] for version, each in address.loaded("s").items()}
        assert (len(workers["r1"]), len(workers["r2"])) == (1, 2)
        if backend != "ray":  # which does not tell its processes
            assert psutil.Process(workers["r2"][0]["pid"]).environ()["TORCH_NUM_THREADS"] == "3"
        assert [row[:3] for row in listed(*remote, **tokens)] == [("s/r1", False, "served"), ("s/r2", True, "served")]

        check_status(backend, server, json.loads(run("status", "--json")), digests)

        with under_load(server, "/predictions/s", *["/predictions/s/r1"] * (backend != "torchserve")):
            assert address.url in run("promote", "s/r1", *remote, **tokens)
            run("promote", "s/r1", "--reload", "--store", store.archives)
        check_current("s/r1", *remote[:2], **tokens)

        assert "is current on" in run("unload", "s/r1", status=1)
        run("unload", "s/r2", *remote, **tokens)
        server.ask("/predictions/s/r2", BODY, 404)
        run("rollback", "s", "--reason", "drill", *remote, **tokens)
        assert server.ask("/predictions/s", BODY)["model"] == digests["s/r2"]
        last = json.loads(run("history", "s", "--json", *remote, **tokens).splitlines()[-1])
        assert (last["action"], last["digest"], last["reason"]) == ("rollback", digests["s/r2"], "drill")
    assert {path: path.read_bytes() for path in before} == before
    return server.banner


def check_status(backend, server, status, digests):
    rounds = {each["round"]: each for each in status["rounds"]}
    assert {name: (each["role"], each["digest"], len(each["workers"])) for name, each in rounds.items()} == {
        "s/r1": ("loaded", digests["s/r1"], 1),
        "s/r2": ("default", digests["s/r2"], 2),
    }
    family = {each.pid: each for each in psutil.Process(server.process.pid).children(recursive=True)}
    for worker in rounds["s/r2"]["workers"]:
        assert worker["memory_bytes"] == pytest.approx(family[worker["pid"]].memory_info().rss, rel=0.2)
    assert (rounds["s/r2"]["queued"], rounds["s/r2"]["queue_size"]) == (0, 1000)
    memory = sum(each["memory_bytes"] for each in rounds["s/r2"]["workers"])
    eventually(lambda: reading(server, "roundserve_memory_bytes", round="r2") == pytest.approx(memory, rel=0.2))
    loaded = "roundserve_worker_seen_seconds" if backend == "torchserve" else "roundserve_round_info"
    assert reading(server, loaded, round="r2", digest=digests["s/r2"])

    status, headers, _ = server.send("/predictions/s", {"text": 7}, headers={"X-Request-Id": "a-17 \xe9\t<b>"})
    returned = headers["X-Client-Request-Id" if backend == "torchserve" else "X-Request-Id"]
    assert (status, returned) == (422, "a-17____b_")
    line = f"request_id={headers['X-Request-Id']} status=422 round=s/r2"
    eventually(lambda: line in Path(server.address.log).read_text())


def without_heavy_libraries(folder):
    """A PYTHONPATH entry under which no process, workers included, can find them."""
    (folder / "light").mkdir()
    (folder / "light/sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({HEAVY}))\n")
    check = subprocess.run([sys.executable, "-c", "import torch"], env={"PYTHONPATH": folder / "light"}, stderr=-1)
    assert b"ModuleNotFoundError" in check.stderr
    return str(folder / "light")
