"""Promotion, rotation and metrics on a real TorchServe."""

import asyncio
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from shared import verify
from shared.archive.record import Record
from shared.archive.unpacking import scratch_directory
from shared.build.rounds import build
from shared.client import AsyncClient, Client, Refused, call
from shared.errors import ServerError
from shared.keys import read_keys, secrets_path
from shared.project.address import Address
from shared.project.properties import parse_properties, read_properties
from shared.server.torchserve import rounds as torchserve_rounds
from shared.server.torchserve.java import java_home
from tests.server.calls import BODY, TEXT, eventually, files_of, has_ended, under_load
from tests.signatures.cases import verify_in_node
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.projects import HANDLER, add_round, empty_project
from tests.support.servers import Server, free_ports, serving

pytestmark = pytest.mark.server
LABELS = ("très bon", "1 star, or 2|3")
FAILS_TO_LOAD = HANDLER + "\n    def initialize(self, context):\n        raise RuntimeError('no tea')\n"
FAILS_TO_ANSWER = HANDLER + "\n    def inference(self, data):\n        raise RuntimeError('no')\n"


@pytest.fixture(scope="module")
def models(checkpoint):
    return [checkpoint("bert", labels=LABELS, seed=seed) for seed in (0, 1)]


@pytest.fixture(scope="module")
def live(module_project, models, tmp_path_factory, secrets_file):
    """The project, and a server that started with s/r1 alone. Each test leaves that round current."""
    with pytest.MonkeyPatch.context() as patch:
        own = shutil.copy(secrets_file, tmp_path_factory.mktemp("rotated"))
        patch.setenv("ROUNDSERVE_SECRETS_FILE", own)
        build(add_round(module_project, "s/r1", models[0]))
        with serving(module_project, "s") as server:
            yield module_project, server


def current(server):
    return server.send("/predictions/s", BODY)[1]["Roundserve-Round"]


def test_promotion_and_rollback_under_load(live, run, models):
    project, server = live
    assert "s/r1 stays current" in run(project, "new-round", "s", "--model", models[1])
    assert project.current("s").name == "s/r1"
    build(project.round("s/r2"))
    with under_load(server, "/predictions/s") as replies:
        for name in ("s/r2", "s/r1", "s/r2", "s/r1"):
            assert server.address.url in run(project, "promote", name)
            assert current(server) == project.current("s").name == name
            order = parse_properties(project.archives / "config.properties")["load_models"]
            assert order.startswith(project.round(name).archive.name)
            seen = len(replies)
            eventually(lambda name=name, seen=seen: sum(each == name for each, _ in replies[seen:]) > 20)
    expected = {f"s/r{number}": Reference(model).prob(TEXT) for number, model in enumerate(models, 1)}
    assert expected["s/r1"] != pytest.approx(expected["s/r2"], abs=1e-3)
    for name, reply in replies:
        assert reply["prob"] == pytest.approx(expected[name], abs=1e-5)
        verify(BODY, reply, task="s", round_id=int(name[-1]))

    # Loaded late, the round still has its archive's batching, which slow requests depend on.
    first, second = (server.address.loaded("s")[version] for version in ("r1", "r2"))
    assert all(first[key] == second[key] for key in ("batchSize", "maxBatchDelay", "continuousBatching"))


@pytest.mark.parametrize(
    ("handler", "cause"), [(FAILS_TO_LOAD, "no tea"), (FAILS_TO_ANSWER, "with 500")], ids=["load", "answer"]
)
def test_a_round_that_fails_is_not_promoted(live, run, models, handler, cause):
    project, server = live
    project.set_current(project.round("s/r1"))
    add_round(project, "s/r9", models[0], handler, save_mode="pretrained")
    before = files_of(project)
    printed = run(project, "promote", "s/r9", status=1)
    assert printed.count(cause) == 1 and "\\n" not in printed, printed
    assert files_of(project) == before
    assert current(server) == project.current("s").name == "s/r1"
    assert "r9" not in server.address.loaded("s")


def test_a_damaged_archive_is_refused_with_how_to_mend_it(live, run, models):
    project, server = live
    build(round := add_round(project, "s/r9", models[0], save_mode="pretrained"))
    content = bytearray(round.archive.read_bytes())
    with zipfile.ZipFile(round.archive) as archive:
        content[archive.getinfo("model.safetensors").header_offset + 5000] ^= 1
    round.archive.write_bytes(content)
    printed = run(project, "promote", "s/r9", status=1)
    round.archive.unlink()
    assert "delete it and run `roundserve build s/r9`" in printed
    assert "r9" not in server.address.loaded("s")


def rebuilt(project, model, handler=HANDLER, **keys):
    return add_round(project, "s/r7", model, handler, save_mode="pretrained", **keys)


def stand_ins(server):
    return [version for version in server.address.loaded("s") if "-" in version]


def test_the_current_round_is_reloaded_under_load(live, run, models):
    project, server = live
    round = rebuilt(project, models[0])
    run(project, "promote", "s/r7")
    first = Record.load(round.archive).digest
    with under_load(server, "/predictions/s") as replies:
        rebuilt(project, models[1], FAILS_TO_ANSWER)
        assert "Building" not in run(project, "promote", "s/r7", "--as-built")
        before = files_of(project)
        assert "with 500" in run(project, "promote", "s/r7", "--reload", status=1)
        assert (files_of(project), stand_ins(server)) == (before, [])

        rebuilt(project, models[1])
        assert "older build" in run(project, "promote", "s/r7", status=1)
        run(project, "promote", "s/r7", "--reload")
        second = Record.load(round.archive).digest
        assert server.ask("/predictions/s/r7", BODY)["model"] == second != first

        rebuilt(project, models[1], limits={"queued_bulk": 120})  # a larger batch, which needs a new registration
        assert "other code, workers or limits" in run(project, "promote", "s/r7")
        run(project, "promote", "s/r7", "--reload")
        assert server.address.loaded("s")["r7"]["batchSize"] == 200

        run(project, "rollback", "s")  # the limits changed no digest, so this passes over those two promotions
        assert server.ask("/predictions/s", BODY)["model"] == Record.load(round.archive).digest == first
    expected = {digest: Reference(model).prob(TEXT) for digest, model in zip((first, second), models, strict=True)}
    assert {reply["model"] for _, reply in replies} == expected.keys()
    assert all(reply["prob"] == pytest.approx(expected[reply["model"]], abs=1e-5) for _, reply in replies)
    assert not stand_ins(server)
    run(project, "promote", "s/r1")


def test_a_reload_lets_slow_requests_finish(live, run):
    project, server = live
    with under_load(server, "/explanations/s", body={"text": "good day " * 10, "steps": 200}, clients=2) as replies:
        run(project, "promote", "s/r1", "--reload")
    assert all(reply["steps"] == 200 for _, reply in replies)


@pytest.mark.parametrize("step", ["_take_over", "min_worker=0"])
def test_the_next_promotion_clears_what_a_killed_one_left(live, run, monkeypatch, step):
    project, server = live
    change = torchserve_rounds.change

    def stop(*words):
        if step != "_take_over":
            change(*words)
        if step == "_take_over" or step in words[-1]:
            raise KeyboardInterrupt

    with under_load(server, "/predictions/s"):
        with monkeypatch.context() as patch:
            patch.setattr(torchserve_rounds, "_take_over" if step == "_take_over" else "change", stop)
            run(project, "promote", "s/r1", "--reload", status=130)
        assert stand_ins(server) == ["r1-next"]
        run(project, "promote", "s/r1")
    assert (stand_ins(server), server.ask("/predictions/s/r1", BODY)["round_id"]) == ([], 1)


def test_the_model_api_needs_its_token_and_fetches_nothing(live, tmp_path):
    project, server = live
    address, outside = server.address, tmp_path / "outside.mar"
    shutil.copy(project.round("s/r1").archive, outside)
    for url in (outside.as_uri(), f"{address.metrics_url}/own.mar"):
        assert b"does not match any allowed" in address.manage("POST", f"models?url={url}")[1]
    assert call("POST", f"{address.management_url}/models?url=s-r1.mar", address.token, None, 60)[0] == 400


def test_no_server_switches_unless_all_can(live, run, models):
    project, server = live
    add_round(project, "s/r8", models[1], save_mode="pretrained")
    with serving(project, "s/r1", "--no-auth") as open_server:
        assert "without tokens loads nothing" in run(project, "promote", "s/r8", status=1)
        assert current(server) == current(open_server) == "s/r1"


def test_rotation_under_load(live, run):
    project, server = live
    with under_load(server, "/predictions/s") as replies:
        old = replies[0][1]["key_id"]
        run(project, "keys", "rotate")
        new = server.ask("/predictions/s", BODY)["key_id"]
        eventually(lambda: replies[-1][1]["key_id"] == new)
    assert {reply["key_id"] for _, reply in replies} == {old, new} != {old}
    for _, reply in replies:
        verify(BODY, reply, task="s", round_id=1)


def test_live_replies_verify_in_the_client_and_in_javascript(live, models):

    _, server = live
    client = Client(server.address.url, "s", 1, token=server.address.token)
    found = [client.predict(text, uid=2**53 - 1, weights=[1.0, 1e-7, 1e21]) for text in SENTENCES]
    assert list(found[0].prob.values()) == pytest.approx(Reference(models[0]).prob(SENTENCES[0]), abs=1e-5)
    with pytest.raises(Refused) as refusal:
        client.predict(" ")
    assert refusal.value.status == 422
    pairs = [(each.request, each.reply) for each in found]
    pairs.append(("crème\n", server.ask("/predictions/s", "crème\n".encode(), headers={"Content-Type": "text/plain"})))
    options = {"task": "s", "round_id": 1, "max_age": 600, "secret": [key.secret for key in read_keys(secrets_path())]}
    assert verify_in_node([(*pair, options) for pair in pairs]) == [None] * len(pairs)


def test_a_batch_gets_the_references_scores_from_either_client(live, models):
    address, reference = live[1].address, Reference(models[0])
    options = {"url": address.url, "task": "s", "round_id": 1, "token": address.token}

    async def awaited():
        async with AsyncClient(**options) as client:
            return await client.predict_many(SENTENCES)

    expected = [pytest.approx(reference.prob(text), abs=1e-5) for text in SENTENCES]
    for found in (Client(**options).predict_many(SENTENCES), asyncio.run(awaited())):
        assert [list(each.prob.values()) for each in found] == expected


def test_metrics_count_what_was_sent(live):
    _, server = live

    def read():
        text = call("GET", f"{server.address.metrics_url}/metrics", None, None, 60)[1].decode()
        assert "soup" not in text
        totals = {}
        for sample in (sample for family in text_string_to_metric_families(text) for sample in family.samples):
            if (sample.labels.get("task"), sample.labels.get("round")) == ("s", "r1"):
                detail = [sample.labels[name] for name in ("status", "label", "converged") if name in sample.labels]
                totals[":".join([sample.name.removeprefix("roundserve_"), *detail])] = sample.value
        return totals

    # Readings travel in order through the worker's log, so this refusal marks the end of earlier ones.
    server.ask("/predictions/s/r1/nowhere", BODY, 404)
    eventually(lambda: "requests_total:404" in read())
    before = read()
    labels = [server.ask("/predictions/s/r1", {"text": text})["label"] for text in [*SENTENCES, "pebble " * 900]]
    converged = server.ask("/explanations/s/r1", BODY)["converged"]
    assert not server.ask("/explanations/s/r1", BODY | {"steps": 1})["converged"]
    server.ask("/predictions/s/r1", {"text": 7}, 422)
    server.ask("/predictions/s/r1", b"{", 400)
    eventually(lambda: "requests_total:400" in read())
    gained = {name: value - before.get(name, 0) for name, value in read().items()}
    expected = {"requests_total:200": 10, "requests_total:422": 1, "requests_total:400": 1, "truncations_total": 1}
    expected |= {"latency_seconds_count": 8, "insight_seconds_count": 2, "batch_size_sum": 10, "batch_size_count": 10}
    expected |= {"insights_total:true": converged, "insights_total:false": 2 - converged}
    expected |= {"labels_total:très bon": labels.count(LABELS[0])}
    expected |= {"labels_total:1 star_ or 2_3": labels.count(LABELS[1])}
    assert {name: gained.get(name, 0) for name in expected} == expected
    assert gained["insight_seconds_sum"] > 0 < gained["latency_seconds_sum"]


def test_a_break_is_refused_here_and_from_another_machine(live, run, models, monkeypatch, tmp_path):
    project, server = live
    build(add_round(project, "s/r5", models[0], labels=LABELS[::-1], save_mode="pretrained"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("ROUNDSERVE_TOKEN", server.address.token)
    monkeypatch.setenv("ROUNDSERVE_MANAGEMENT_TOKEN", server.address.management_token)
    for flags in ([], ["--url", server.address.url, "--management-url", server.address.management_url]):
        assert "the order of the labels goes" in run(project, "promote", "s/r5", *flags, status=1)
        assert (current(server), "r5" in server.address.loaded("s")) == ("s/r1", False)


def test_java_and_its_workers_die_with_a_killed_launcher(live):
    """The last test of that server."""
    project, server = live
    family = psutil.Process(server.process.pid).children(recursive=True)
    assert "java" in {each.name() for each in family}
    server.process.kill()
    eventually(lambda: all(map(has_ended, family)) and not Path(server.address.scratch).exists())
    assert Address.running(project) == []


def test_promotion_with_no_server_holds_for_a_plain_torchserve(tmp_path, run, models):
    project = empty_project(tmp_path / "project")
    ports = read_properties(project, free_ports())
    (project.root / "config.properties").write_text("".join(f"{key}={value}\n" for key, value in ports.items()))
    first, second, third = (add_round(project, f"s/r{n}", models[0], save_mode="pretrained") for n in (1, 2, 3))
    assert "s/r1, s/r2, s/r3" in run(project, "promote", "s", status=1)
    build(second)
    assert "in this process" in run(project, "promote", "s/r1")
    third.archive.write_bytes(first.archive.read_bytes()[:1000])
    assert "cannot be read" in run(project, "promote", "s/r3", "--as-built", status=1)
    third.archive.unlink()
    assert project.current("s") == first

    with plain_torchserve(project) as server:
        assert current(server) == "s/r1"
        run(project, "promote", "s/r2")
        assert current(server) == "s/r2"
        assert "--enable-model-api" in run(project, "promote", "s/r3", status=1)
        assert Address.running(empty_project(tmp_path / "another")) == []
    assert project.current("s") == second


@contextmanager
def plain_torchserve(project):

    def answers():
        with suppress(ServerError, OSError):
            return any(each.post("predictions/s", BODY)[0] == 200 for each in Address.running(project))

    command = [sys.executable, "-m", "ts.model_server", "--start", "--foreground", "--ncs", "--disable-token-auth"]
    command += ["--model-store", "archives", "--ts-config", "archives/config.properties"]
    with scratch_directory() as scratch:
        variables = os.environ | {"TMPDIR": scratch, "TEMP": scratch, "JAVA_HOME": str(java_home()), "PYTHONPATH": ""}
        with subprocess.Popen(command, cwd=project.root, env=variables, start_new_session=True) as launcher:
            try:
                eventually(answers)
                yield Server(*Address.running(project))
            finally:
                family = psutil.Process(launcher.pid).children(recursive=True)
                os.killpg(launcher.pid, 9)
                psutil.wait_procs(family, timeout=2)
