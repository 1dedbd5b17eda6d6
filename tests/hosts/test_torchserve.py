"""`roundserve serve` and plain `torchserve`, for real."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import grpc
import psutil
import pytest

from shared import generate_response_signature, verify, verify_dynabench
from shared.archive.unpacking import scratch_directory
from shared.build.rounds import build_selection
from shared.project.address import Address
from shared.project.properties import listeners, read_properties
from shared.server.torchserve.java import java_home
from shared.server.torchserve.worker_ports import with_worker_ports
from tests.support import grpc_client
from tests.support.checkpoints import Reference
from tests.support.manual import blocks
from tests.support.projects import CHECKOUT, HANDLER, SECRET, add_round, empty_project
from tests.support.servers import Server, free_ports, roundserve, serving
from tests.support.windows import AS_ON_WINDOWS

pytestmark = pytest.mark.server

(OVERRIDING,) = blocks("handlers.md", "python")


def hate_speech_checkpoint(checkpoint, seed):
    return checkpoint("roberta", labels=("nothate", "hate"), seed=seed)


@pytest.fixture(scope="module")
def served(module_project, checkpoint):
    for number in (2, 4):  # the starter rounds as they are, but for the checkpoint
        starter = CHECKOUT / f"tasks/hs/r{number}"
        keys = json.loads((starter / "setup_config.json").read_text())
        keys["model_name"] = str(hate_speech_checkpoint(checkpoint, number))
        add_round(module_project, f"hs/r{number}", None, (starter / "handler.py").read_text(), **keys)
    by_hand = (CHECKOUT / "tests/support/handwritten_handler.py").read_text()
    add_round(module_project, "by_hand/r1", checkpoint("bert"), by_hand, save_mode="pretrained")
    add_round(module_project, "own/r1", checkpoint("bert"), OVERRIDING, save_mode="torchscript")
    add_round(module_project, "old/r1", checkpoint("bert"), signature="dynabench-sha1", save_mode="pretrained")
    build_selection(module_project, [], everything=True)
    with serving(module_project, "--all") as server:
        yield server


@pytest.mark.parametrize(("path", "number"), [("hs", 4), ("hs/r4", 4), ("hs/r2", 2)])
def test_each_hate_speech_round_answers_and_the_newest_is_the_default(served, checkpoint, path, number):
    request = {"context": "Write something", "hypothesis": "I love the cat", "insight": False}
    reply = served.ask(f"/predictions/{path}", request)
    expected = Reference(hate_speech_checkpoint(checkpoint, number)).prob("I love the cat")
    assert (reply["labels"], reply["prob"]) == (["nothate", "hate"], pytest.approx(expected, abs=1e-5))
    assert verify(request, reply, task="hs", round_id=number)["task_id"] == 5


def test_large_requests_get_their_true_status_among_small_ones(served, checkpoint):
    """They are checked over several steps, in which TorchServe must send nothing and forget nothing."""
    long, reference = "the soup was cold " * 100, Reference(hate_speech_checkpoint(checkpoint, 4))
    kinds = [([long] * 100, 200), ([long] * 2000, 413), ([*[long] * 100, 7], 422), ("I love the cat", 200)]
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda each: served.ask("/predictions/hs", {"inputs": each[0]}, each[1]), kinds * 3))
    replies += [served.ask("/predictions/hs", {"inputs": inputs}, status) for inputs, status in kinds]
    for large, too_large, wrong, small in zip(*[iter(replies)] * 4, strict=True):
        assert [[each["score"] for each in row] for row in large] == [
            pytest.approx(reference.prob(long), abs=1e-5)
        ] * 100
        assert (too_large["type"], wrong["type"], len(small)) == ("TooLarge", "InvalidField", 1)


@pytest.mark.parametrize("stream", [False, True])
def test_grpc_answers_as_http_does(served, checkpoint, stream):
    ask, request = partial(grpc_client.predict, served, stream=stream), {"hypothesis": "I love the cat"}
    expected = pytest.approx(Reference(hate_speech_checkpoint(checkpoint, 2)).prob("I love the cat"), abs=1e-5)
    assert verify(request, ask("hs/r2", data=request), task="hs", round_id=2)["prob"] == expected
    assert verify(request, ask("hs/r2", hypothesis=b"I love the cat"), task="hs", round_id=2)["prob"] == expected
    assert ask("hs/r2", body=b"I love the cat")["prob"] == expected
    for name, body, status in [
        ("hs", {"inputs": ["the soup was cold " * 100] * 100}, 200),  # these two take many steps
        ("by_hand", {"hypothesis": "a good day", "insight": True, "target": 1}, 200),
        ("hs", {"hypothesis": 7}, 422),
        ("by_hand", {}, 422),
    ]:
        assert ask(name, data=body) == served.ask(f"/predictions/{name}", body, status)
    insight = request | {"insight": True}
    assert ask("hs", data=insight)["importances"] == served.ask("/predictions/hs", insight)["importances"]
    assert ask("hs", url_path=b"\xff")["code"] == ask("hs")["code"] == 422


def test_grpc_needs_the_inference_token(served):
    for token in ("", "wrong", served.address.management_token):
        with pytest.raises(grpc.RpcError, match="Token Authorization failed"):
            grpc_client.predict(served, "hs", token=token, data=b"tea")


def test_a_grpc_client_that_hangs_up_costs_no_worker(served):
    def workers():
        return [each["pid"] for each in served.address.loaded("hs")["r4"]["workers"]]

    before, slow = workers(), {"inputs": ["the soup was cold " * 100] * 100}
    with grpc_client.calling(served, "hs", {"data": slow}) as call:
        assert "prob" in grpc_client.predict(served, "hs", data=b"tea")
        call.cancel()
    assert len(grpc_client.predict(served, "hs", data=slow)) == 100  # it is queued behind the other
    assert workers() == before


@pytest.mark.parametrize("path", ["/models/hs/invoke", "/invocations?model_name=hs"])
def test_torchserves_older_routes_are_not_taken_for_grpc(served, path):
    assert verify({"text": "tea"}, served.ask(path, {"text": "tea"}), task="hs", round_id=4)


def test_the_printed_curl_line_works_and_shows_no_token(served):
    line = next(line for line in served.banner.splitlines() if line.startswith("  curl"))
    assert "prob" in json.loads(subprocess.run(line, shell=True, capture_output=True, check=True).stdout)
    assert served.address.token not in served.banner


def test_a_hand_written_handler_serves_with_the_helpers(served, checkpoint):
    reply = served.ask("/predictions/by_hand", {"hypothesis": "a good day", "insight": False})
    assert reply["prob"] == pytest.approx(Reference(checkpoint("bert")).prob("a good day"), abs=1e-5)
    assert reply["signed"] == generate_response_signature(3, 1, SECRET, ["a good day", reply["prob"]])
    insight = served.ask("/predictions/by_hand", {"hypothesis": "a good day", "insight": True, "target": 1})
    assert insight["words"] == ["[CLS]", "a", "good", "day", "[SEP]"]
    assert sum(each**2 for each in insight["importances"]) == pytest.approx(1)
    assert '"hypothesis", "insight"' in served.ask("/predictions/by_hand", {}, 422)["message"]
    asks = {"hypothesis": "a good day", "insight": True, "target": 1, "receipt": True}
    assert 'gives no "receipt"' in served.ask("/predictions/by_hand", asks, 422)["message"]


def test_overrides_run_and_the_signature_covers_the_request_as_sent(served, checkpoint):
    request = {"hypothesis": "g00d"}
    reply = served.ask("/predictions/own", request)
    assert reply["prob"] == pytest.approx(Reference(checkpoint("bert")).prob("good"), abs=1e-5)
    assert verify(request, reply, task="own", round_id=1)["sure"] is False
    assert served.ask("/predictions/own", "plain text", 422)["message"] == 'send a JSON object with "hypothesis"'
    asks = request | {"insight": True, "method": "occlusion", "receipt": True}
    assert verify(asks, served.ask("/predictions/own", asks), task="own", round_id=1)["spans"][0]["text"] == "good"
    refusal = served.ask("/predictions/own/r1/model/single_evaluation", request, 404)
    assert "a preprocess of its own" in refusal["detail"]


def test_a_round_can_sign_for_a_deployed_dynabench(served):
    reply = served.ask("/predictions/old", {"hypothesis": "tea"})
    expected = {"task_id": 3, "round_id": 1, "mode": "sequence_classification", "secret": SECRET}
    assert verify_dynabench({"hypothesis": "tea"}, reply, **expected)


def test_predict_and_explain_find_the_server_themselves(served, module_project):
    reply = json.loads(roundserve(module_project.root / "tasks", "predict", "hs/r2", "tea", "--json").stdout)
    assert verify("tea", reply, task="hs", round_id=2)
    shown = roundserve(module_project.root, "explain", "hs", "good \x1b[2J day", "--target", "hate", FORCE_COLOR="1")
    assert "48;2;" in shown.stdout
    assert "for hate" in shown.stdout
    assert "\x1b[2J" not in shown.stdout
    missing = roundserve(module_project.root, "predict", "nli", "tea")
    assert (missing.returncode, "does not serve nli" in missing.stderr) == (1, True)


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_windows_can_ask_a_server(served, tmp_path, command):
    words = [command, "hs", "tea", "--url", served.address.url]
    done = roundserve(tmp_path, *words, command=AS_ON_WINDOWS, ROUNDSERVE_TOKEN=served.address.token)
    assert "nothate" in done.stdout, done.stderr


def test_without_unix_sockets_workers_keep_off_another_servers_ports(served, module_project, tmp_path):
    """So it is on Apple Silicon, for which TorchServe has no native library."""
    project = empty_project(tmp_path / "project")
    for folder in ("tasks/hs", "archives"):
        shutil.copytree(module_project.root / folder, project.root / folder)
    with (project.root / "config.properties").open("a") as file:
        file.write("use_native_io=false\n")
    with with_worker_ports(read_properties(project)) as other, serving(project, "hs") as server:
        (worker,) = server.address.loaded("hs")["r4"]["workers"]
        (port,) = {each.laddr.port for each in psutil.Process(worker["pid"]).net_connections()}
    assert port != 9000
    assert abs(port - int(other["initial_worker_port"])) >= 250


def test_a_taken_port_is_named(project, checkpoint):
    add_round(project, "t/r1", checkpoint("bert"))
    port = free_ports()
    with socket.create_server(("127.0.0.1", port + 3)):
        done = roundserve(project.root, "serve", "t", "--port", port)
    assert done.returncode == 1
    assert f"port {port + 3}: Address already in use" in done.stderr


def test_a_failed_load_gives_its_true_cause(project, checkpoint):
    add_round(project, "t/r1", checkpoint("bert"), "import not_installed\n" + HANDLER)
    build_selection(project, ["t"])
    done = roundserve(project.root, "serve", "t", "--port", free_ports())
    assert (done.returncode, done.stdout) == (1, "")
    assert "t/r1 did not load: ModuleNotFoundError: No module named 'not_installed'" in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_leaves_no_process_and_no_token(served, module_project, stop):
    with serving(module_project, "hs", "--no-auth") as server:
        assert server.send("/predictions/hs", "tea", auth=False)[0] == 200
        family = psutil.Process(server.process.pid).children(recursive=True)
        server.process.send_signal(stop)
        assert server.process.wait() == 0
    assert len(family) >= 2
    assert not [each for each in family if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    assert list(Address.announced(module_project)) == [served.address]


def test_plain_torchserve_serves_the_store_with_the_right_default(served, module_project, tmp_path):
    project = empty_project(tmp_path / "a project")
    shutil.copytree(module_project.root / "tasks/hs", project.root / "tasks/hs")
    properties = read_properties(project, free_ports())
    (project.root / "config.properties").write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    build_selection(project, ["hs/r2", "hs/r4"])
    line = "torchserve --start --ncs --model-store archives --ts-config archives/config.properties"
    assert line in (CHECKOUT / "README.md").read_text()
    with scratch_directory() as scratch, (tmp_path / "log").open("w") as log:
        # Only so that this server cannot meet another on the machine; roundserve needs no variable.
        variables = {"TMPDIR": scratch, "TEMP": scratch, "JAVA_HOME": str(java_home())}
        variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        options = {"cwd": project.root, "env": os.environ | variables, "stdout": log, "stderr": log}
        subprocess.run(line.split(), check=True, **options)
        jvm = psutil.Process(int(Path(scratch, ".model_server.pid").read_text()))
        try:
            while "Model server started" not in (tmp_path / "log").read_text():
                assert jvm.is_running()
                time.sleep(0.1)
            assert json.loads(roundserve(project.root, "predict", "hs", "tea", "--json").stdout)["round_id"] == 4
            assert (
                Server(Address.of_torchserve(properties, project.root)).ask("/predictions/hs/r2", "tea")["round_id"]
                == 2
            )
            assert {host for host, _ in listeners(properties)} == {"127.0.0.1"}
        finally:
            jvm.terminate()
            psutil.wait_procs([jvm], timeout=15)
