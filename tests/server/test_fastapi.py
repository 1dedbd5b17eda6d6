"""What the FastAPI host adds to the wire contract, which tests/conformance holds it to."""

import json
import os
import re
import select
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from shared.build.rounds import build
from shared.client import call
from shared.project.address import Address
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.projects import HANDLER, add_round
from tests.support.servers import Server, free_ports, roundserve, serving

from .calls import BODY, ENDLESS, TEXT, begin, eventually, files_of, finish, manage, reading, under_load

pytestmark = pytest.mark.server

PAGE = "https://annotate.example"
OVERRIDING = HANDLER + "\n    def postprocess(self, data):\n        return data\n"
FASTAPI = ("--backend", "fastapi")


@pytest.fixture(scope="module")
def site(module_project, checkpoint):
    with (module_project.root / "config.properties").open("a") as file:
        file.write(f"cors_allowed_origin={PAGE}\nmax_request_size=100000\njob_queue_size=24\n")
    build(add_round(module_project, "sentiment/r1", checkpoint(), limits={"queued_insights": 1}))
    build(add_round(module_project, "sentiment/r2", checkpoint(seed=1), workers=2))
    return module_project


@pytest.fixture(scope="module")
def server(site):
    with serving(site, "sentiment/r1", *FASTAPI) as server:
        yield server


def workers_of(server, name="sentiment/r1"):
    return manage(server, "GET", f"models/{name}")[0]["workers"]


def test_concurrent_requests_each_get_the_answer_of_transformers(server, checkpoint):
    reference = Reference(checkpoint())
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda text: server.ask("/predictions/sentiment", {"text": text}), SENTENCES * 4))
    for text, reply in zip(SENTENCES * 4, replies, strict=True):
        assert reply["prob"] == pytest.approx(reference.prob(text), abs=1e-5)


def test_a_file_sent_with_put_is_the_text(server):
    reply = server.ask("/predictions/sentiment/r1", TEXT.encode(), method="PUT", headers={})
    assert reply["prob"] == server.ask("/predictions/sentiment", BODY)["prob"]


@pytest.mark.parametrize("path", ["/predictions/sentiment", "/explanations/nothing/r1", "/v1/embeddings", "/api/relik"])
def test_a_bad_token_gets_401(server, path):
    for token in (None, "Bearer wrong", "Bearer é", f"Bearer {server.address.management_token}"):
        status, headers, _ = server.send(path, BODY, headers={"Authorization": token} if token else {}, auth=False)
        assert (status, headers["WWW-Authenticate"]) == (401, "Bearer")


def test_every_reply_has_a_request_id_that_is_logged_and_refused_tokens_are_counted(server):
    refused = reading(server, "roundserve_refused_tokens_total", port="inference")
    cases = [
        ("/predictions/sentiment", True, 200),
        ("/predictions/sentiment", False, 401),
        ("/quince?q=quince", True, 404),
    ]
    made = set()
    for path, auth, status in cases:
        for given in ({}, {"X-Request-Id": f"a-{status}"}):
            found, headers, _ = server.send(path, {"text": "quince"}, headers=given, auth=auth)
            made.add(identifier := headers["X-Request-Id"])
            assert (found, identifier) == (status, given.get("X-Request-Id", identifier))
            assert f" request_id={identifier} status={status} " in Path(server.address.log).read_text()
    assert len(made) == 6 and "quince" not in Path(server.address.log).read_text()
    assert server.send("/ping", method="GET", headers={"X-Request-Id": "x" * 5000})[1]["X-Request-Id"] == "x" * 128
    assert reading(server, "roundserve_refused_tokens_total", port="inference") == refused + 2


def test_management_takes_its_own_token_and_no_web_page(server):
    url = f"{server.address.management_url}/models/sentiment/all"
    assert call("GET", url, server.address.token, None, 60)[0] == 401
    port = Server(Address(server.address.management_url, server.address.management_token))
    assert port.send("/models/sentiment/all", method="GET", headers={"Origin": PAGE})[0] == 403


def test_cors_works_with_auth_on_for_the_named_origin_only(server):
    asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,content-type"}
    for origin, allowed in ((PAGE, PAGE), ("https://other.example", None)):
        _, headers, _ = server.send("/predictions/sentiment", None, "OPTIONS", {"Origin": origin, **asks}, auth=False)
        assert headers["Access-Control-Allow-Origin"] == allowed
    status, headers, _ = server.send("/predictions/sentiment", BODY, headers={"Origin": PAGE}, auth=False)
    assert (status, headers["Access-Control-Allow-Origin"]) == (401, PAGE)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "/predictions/sentiment/r9", BODY, 404, "has sentiment/r1"),
        ("POST", "/predictions/sentiment/r1/more", BODY, 404, "no route"),
        ("POST", "/elsewhere", BODY, 404, "no route"),
        ("GET", "/predictions/sentiment", None, 405, "GET"),
        ("POST", "/predictions/sentiment", b"a" * 100_001, 413, "100,000 bytes"),
        ("POST", "/api/relik", TEXT, 404, "links entities"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_fronts_own_errors_have_the_common_shape(server, method, path, body, status, words):
    reply = server.ask(path, body, status, method=method)
    assert reply.keys() == {"code", "type", "message"}
    assert words in reply["message"]


def test_docs_need_no_token_and_load_nothing(server):
    schema = server.ask("/openapi.json", None, method="GET", auth=False)
    assert {"/predictions/{task}/{round}", "/v1/embeddings", "/api/relik", "/ready"} <= schema["paths"].keys()
    page = server.send("/docs", method="GET", auth=False)[2].decode()
    assert all(path in page for path in schema["paths"])
    assert not re.search(r"//|<script|<link|src=", page)


def test_with_auth_the_playground_answers_only_locally_and_at_its_secret_path(server):
    path = urlsplit(re.search(r"Playground: (\S+)", server.banner)[1]).path
    route = "predictions/sentiment/r1"
    assert b"<html" in server.send(path, method="GET", auth=False)[2]
    assert server.ask(path + route, BODY, auth=False)["reply"]["round_id"] == 1
    for guess in ("/playground/", f"/playground/{'a' * 32}/", f"{path[:-2]}/"):
        server.ask(guess + route, BODY, 404, auth=False)
    for header in ({"X-Forwarded-For": "192.0.2.1"}, {"Origin": PAGE}):
        server.ask(path + route, BODY, 403, headers={"Content-Type": "application/json", **header}, auth=False)


def test_metrics_count_what_was_answered(server):
    names = ("roundserve_labels_total", "roundserve_latency_seconds_count", "roundserve_requests_total")
    before = [reading(server, name, task="sentiment", round="r1") for name in names]
    server.ask("/predictions/sentiment", BODY)
    server.ask("/predictions/sentiment", {"text": 7}, 422)
    after = [reading(server, name, task="sentiment", round="r1") for name in names]
    assert [late - early for early, late in zip(before, after, strict=True)] == [1, 1, 2]


def test_an_insight_holds_up_no_prediction_and_stops_when_its_client_hangs_up(server):
    finished = reading(server, "roundserve_insights_total")
    with begin(server, "/predictions/sentiment", ENDLESS) as slow:
        server.ask("/predictions/sentiment", BODY)
        server.ask("/explanations/sentiment", BODY, 503)  # the one place for insights is taken
        assert not select.select([slow], [], [], 0)[0]
    eventually(lambda: server.send("/explanations/sentiment", BODY)[0] == 200)
    assert reading(server, "roundserve_insights_total") == finished + 1


def test_requests_that_wait_run_as_a_batch_and_a_full_queue_gets_503(server):
    batches = reading(server, "roundserve_batch_size_count")
    worker = psutil.Process(workers_of(server)[0]["pid"])
    worker.suspend()
    try:
        connections = [begin(server, "/predictions/sentiment", BODY) for _ in range(25)]
        eventually(lambda: select.select(connections, [], [], 0)[0])
    finally:
        worker.resume()
    assert sorted(finish(each)[0] for each in connections) == [200] * 24 + [503]
    assert reading(server, "roundserve_batch_size_count") == batches + 1


def test_a_round_is_added_promoted_and_removed_while_serving(server, site, checkpoint):
    register = "models?url=sentiment-r2.mar&initial_workers=2&synchronous=true"
    assert "r2 registered with 2 initial workers" in manage(server, "POST", register)["status"]
    manage(server, "POST", register, 409)
    assert [each["modelVersion"] for each in manage(server, "GET", "models/sentiment/all")] == ["r1", "r2"]
    assert len({each["pid"] for each in workers_of(server, "sentiment/r2")}) == 2
    assert server.ask("/predictions/sentiment", BODY)["round_id"] == 1

    promoted = roundserve(site.root, "promote", "sentiment/r2")
    assert server.address.url in promoted.stdout, promoted.stderr
    reply = server.ask("/predictions/sentiment", BODY)
    assert reply["prob"] == pytest.approx(Reference(checkpoint(seed=1)).prob(TEXT), abs=1e-5)
    manage(server, "DELETE", "models/sentiment/r2", 403)

    pids = [each["pid"] for each in workers_of(server, "sentiment/r2")]
    manage(server, "PUT", "models/sentiment/r1/set-default")
    manage(server, "DELETE", "models/sentiment/r2")
    server.ask("/predictions/sentiment/r2", BODY, 404)
    assert not any(map(psutil.pid_exists, pids))


def test_the_current_round_is_reloaded_under_load_and_a_failure_changes_nothing(server, site, checkpoint, run):
    run(site, "promote", "sentiment/r1")
    first, limits = server.ask("/predictions/sentiment", BODY)["model"], {"queued_insights": 1}
    (worker,) = psutil.Process(server.process.pid).children()
    with under_load(server, "/predictions/sentiment", "/predictions/sentiment/r1") as replies:
        add_round(site, "sentiment/r1", checkpoint(), OVERRIDING, limits=limits)
        before = files_of(site)
        printed = run(site, "promote", "sentiment/r1", "--reload", status=1)
        assert printed.count("only TorchServe runs") == 1 and "\\n" not in printed
        assert (files_of(site), psutil.Process(server.process.pid).children()) == (before, [worker])

        add_round(site, "sentiment/r1", checkpoint(seed=2), limits=limits)
        manage(server, "POST", "stand-in?url=sentiment-r2.mar")  # as a promotion that was killed leaves it
        run(site, "promote", "sentiment/r1", "--reload")
        second = server.ask("/predictions/sentiment/r1", BODY)["model"]
        assert len(psutil.Process(server.process.pid).children()) == 1 and not worker.is_running()

        add_round(site, "sentiment/r1", checkpoint(), limits=limits)
        run(site, "promote", "sentiment/r1", "--digest", first)
        assert server.ask("/predictions/sentiment", BODY)["model"] == first != second
    expected = {first: Reference(checkpoint()).prob(TEXT), second: Reference(checkpoint(seed=2)).prob(TEXT)}
    assert all(reply["prob"] == pytest.approx(expected[reply["model"]], abs=1e-5) for _, reply in replies)


def test_a_replaced_build_finishes_its_open_requests(server):
    manage(server, "POST", "stand-in?url=sentiment-r1.mar")
    old = psutil.Process(workers_of(server)[0]["pid"])
    old.suspend()
    with ThreadPoolExecutor(1) as pool:
        try:
            unfinished = begin(server, "/predictions/sentiment", BODY)
            server.ask("/ping", None, method="GET")
            switch = pool.submit(manage, server, "PUT", "stand-in/sentiment/r1")
            eventually(lambda: workers_of(server)[0]["pid"] != old.pid)
            server.ask("/predictions/sentiment", BODY)
        finally:
            old.resume()
        assert finish(unfinished)[0] == 200
        switch.result()
    assert not old.is_running()
    manage(server, "PUT", "stand-in/sentiment/r1", 404)


def test_only_sound_files_of_the_store_are_registered(server, site):
    archive = site.round("sentiment/r2").archive
    for url in (archive, f"../archives/{archive.name}", "config.properties"):
        manage(server, "POST", f"models?url={url}", 404)
        manage(server, "POST", f"stand-in?url={url}", 404)
    manage(server, "POST", f"models?url={archive.name}&initial_workers=many", 422)
    content = archive.read_bytes()
    middle = len(content) // 2
    (site.archives / "damaged.mar").write_bytes(content[:middle] + b"\1" * 200 + content[middle + 200 :])
    message = manage(server, "POST", "models?url=damaged.mar", 500)["message"]
    assert f"{site.archives / 'damaged.mar'} is damaged" in message and "delete it and run" in message
    (site.archives / "damaged.mar").unlink()
    assert len(manage(server, "GET", "models/sentiment/all")) == 1


def test_a_dead_worker_shows_in_readiness_and_comes_back_with_the_same_model(server, site):
    before = server.ask("/predictions/sentiment", BODY)
    archive = site.round("sentiment/r1").archive
    content = archive.read_bytes()
    archive.write_bytes(b"as cp writes over it")
    try:
        slow = begin(server, "/predictions/sentiment", ENDLESS)
        server.ask("/predictions/sentiment", BODY)
        os.kill(workers_of(server)[0]["pid"], signal.SIGKILL)
        assert finish(slow)[0] == 503
        assert "sentiment/r1" in server.ask("/ready", None, 503, method="GET", auth=False)["message"]
        server.ask("/ping", None, method="GET", auth=False)
        eventually(lambda: server.send("/ready", method="GET", auth=False)[0] == 200)
    finally:
        archive.write_bytes(content)
    assert server.ask("/predictions/sentiment", BODY)["prob"] == before["prob"]


def test_sigterm_to_every_process_drains_and_leaves_nothing(site, tmp_path):
    with serving(site, "sentiment/r1", *FASTAPI, TMPDIR=str(tmp_path)) as server:
        unfinished = begin(server, "/predictions/sentiment", BODY, held_back=1)
        server.ask("/predictions/sentiment", BODY)
        workers = psutil.Process(server.process.pid).children()
        for process in (*workers, server.process):
            process.terminate()

        def refuses():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", urlsplit(server.address.url).port))

        eventually(refuses)
        unfinished.sendall(json.dumps(BODY).encode()[-1:])
        assert finish(unfinished)[0] == 200
        assert server.process.wait() == 0
    assert workers and not any(each.is_running() for each in workers)
    assert not list(tmp_path.iterdir())
    log = (site.state / f"server-{urlsplit(server.address.url).port}" / "server.log").read_text()
    assert TEXT not in log and server.address.token not in log


def files_under(folder):
    return [name for _, _, names in os.walk(folder) for name in names]


def test_workers_and_their_archives_end_when_the_front_is_killed(site, tmp_path):
    with serving(site, "sentiment/r1", *FASTAPI, TMPDIR=str(tmp_path)) as server:
        (worker,) = psutil.Process(server.process.pid).children()
        server.process.kill()

    def ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(ended)
    folders = (tmp_path, site.state / f"server-{urlsplit(server.address.url).port}")
    eventually(lambda: not any(name.endswith((".onnx", ".mar")) for each in folders for name in files_under(each)))


def test_a_round_that_cannot_load_ends_the_start_with_its_cause(project, checkpoint):
    build(add_round(project, "own/r1", checkpoint(), OVERRIDING))
    done = roundserve(project.root, "serve", "own", *FASTAPI, "--port", free_ports())
    assert done.returncode == 1
    assert "own/r1 did not load: own/r1 has code of its own" in done.stderr
    assert "Traceback" not in done.stderr and "Ready" not in done.stdout


def test_breaks_are_held_against_what_is_served_and_a_trial_is_not_unloaded(server, site, checkpoint, run, monkeypatch):
    served = server.ask("/predictions/sentiment", BODY)["model"]
    build(add_round(site, "sentiment/r1", checkpoint(), rename={"negative": "bad"}))
    build(add_round(site, "sentiment/r6", checkpoint(), rename={"negative": "bad"}))
    monkeypatch.setenv("ROUNDSERVE_TOKEN", server.address.token)
    monkeypatch.setenv("ROUNDSERVE_MANAGEMENT_TOKEN", server.address.management_token)
    remote = ("--url", server.address.url, "--management-url", server.address.management_url)
    for words in (
        ["sentiment/r1", "--reload"],
        ["sentiment/r1", "--reload", *remote],
        ["sentiment/r6", "--share", "5%", *remote],
    ):
        assert "labels go from negative, positive to bad, positive" in run(site, "promote", *words, status=1)
    assert re.search(rf"\nsentiment/r1 +default +{served[:12]} +1 of 1 +0 of 24 +\d+ MB\n", run(site, "status"))
    run(site, "promote", "sentiment/r6", "--share", "5%", "--allow-breaking")
    assert re.search(r"(?s)sentiment/r6 +share .*answers 5% of", run(site, "status"))
    assert "--end-trial" in run(site, "unload", "sentiment/r6", status=1)
    run(site, "promote", "sentiment", "--end-trial", *remote)
    run(site, "unload", "sentiment/r6")
    assert not reading(server, "roundserve_round_info", round="r6")
    assert re.search(r"(?s)  share  sentiment/r6 .*  end-trial  sentiment/r6", run(site, "history", "sentiment"))
