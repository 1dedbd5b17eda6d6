"""Tests that start Ray. pytest does not collect this file: test_ray.py runs it inside namespaces."""

import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from json import loads
from pathlib import Path

import psutil
import pytest

from shared import verify
from shared.build.rounds import build, build_selection
from shared.examples import open_store
from shared.examples.records import Filter
from shared.keys import Key, read_keys, write_keys
from tests.soak.rig import workers
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.projects import SECRET, add_round
from tests.support.servers import serving

from .calls import BODY, ENDLESS, TEXT, begin, eventually, manage, reading
from .cluster import ADDRESS, MEMBER, cluster
from .namespaces import attempts_to_leave, check_isolated
from .stores import check_a_read_only_copy, copy_of

RAY = ("sentiment/r1", "--backend", "ray")


@pytest.fixture(scope="module")
def site(module_project, checkpoint):
    check_isolated()
    build(add_round(module_project, "sentiment/r1", checkpoint(), limits={"queued_insights": 1}))
    return module_project


def files_holding(folder, *needles):
    files = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    contents = {path: path.read_bytes() for path in files if path.is_file()}
    assert contents
    return [path for path, content in contents.items() if any(each.encode() in content for each in needles)]


def check_a_shadow(server, site, expected):
    """Returns its process."""
    manage(server, "POST", "stand-in?url=sentiment-r2.mar&shadow=true")
    manage(server, "PUT", "trials/sentiment?version=r2")
    family = psutil.Process(server.process.pid).children(recursive=True)
    (replica,) = (each for each in family if os.sched_getscheduler(each.pid) == os.SCHED_IDLE)
    reply = server.ask("/predictions/sentiment", BODY)
    with open_store(site) as store:
        (pair,) = eventually(lambda: list(store.shadow_pairs("sentiment", 1, 2)))
    assert (pair.reply, pair.other_reply["prob"]) == (reply, pytest.approx(expected, abs=1e-5))
    assert reading(server, "roundserve_shadow_scores_total", round="r2")
    assert not reading(server, "roundserve_scores_total", round="r2")
    return replica


def test_a_private_cluster_keeps_to_itself(site, checkpoint, secrets_file, tmp_path):
    build(add_round(site, "sentiment/r2", checkpoint(seed=1)))
    content = site.round("sentiment/r2").archive.read_bytes()
    middle = len(content) // 2
    write_keys(keys := tmp_path / "secrets.json", read_keys(secrets_file))
    (scratch := tmp_path / "scratch").mkdir()
    with serving(site, *RAY, "--record", ROUNDSERVE_SECRETS_FILE=str(keys), TMPDIR=str(scratch)) as server:
        family = psutil.Process(server.process.pid).children(recursive=True)
        hosts = {each.laddr.ip for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN}
        assert [each.nice() for each in workers(server)] == [os.nice(0)]

        write_keys(keys, [*read_keys(keys), rotated := Key.generate()])
        assert server.ask("/predictions/sentiment", BODY)["key_id"] == rotated.id

        with begin(server, "/predictions/sentiment", ENDLESS):
            server.ask("/predictions/sentiment", BODY)
            server.ask("/explanations/sentiment", BODY, 503)  # the one place for insights is taken
        eventually(lambda: server.send("/explanations/sentiment", BODY)[0] == 200)
        assert reading(server, "roundserve_insights_total") == 1

        (site.archives / "damaged.mar").write_bytes(content[:middle] + b"\1" * 200 + content[middle + 200 :])
        message = manage(server, "POST", "models?url=damaged.mar", 500)["message"]
        assert f"{site.archives / 'damaged.mar'} is damaged" in message and "Traceback" not in message
        shadow = check_a_shadow(server, site, Reference(checkpoint(seed=1)).prob(TEXT))
        manage(server, "POST", "models?url=sentiment-r2.mar&initial_workers=1&synchronous=true")
        manage(server, "PUT", "trials/sentiment?version=r2&share=0.5")
        assert {server.ask("/predictions/sentiment", BODY | {"uid": uid})["round_id"] for uid in range(12)} == {1, 2}
        eventually(lambda: not shadow.is_running())
        manage(server, "PUT", "models/sentiment/r2/set-default")
        manage(server, "DELETE", "models/sentiment/r1")
        assert server.ask("/predictions/sentiment", BODY)["round_id"] == 2
        server.ask("/ready", None, method="GET")
    assert server.process.returncode == 0
    eventually(lambda: not any(each.is_running() for each in family))
    assert not list(scratch.glob("rs-*"))
    with open_store(site) as store:  # the last was still queued when the server was stopped
        last = store.page(Filter(sources=["traffic"]))[0]
    assert (last.round, last.request) == (2, BODY)
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
    assert attempts_to_leave() == 0
    assert not files_holding("/dev/shm/ray", SECRET, rotated.secret, server.address.token, BODY["hypothesis"])


def test_a_read_only_store(project, checkpoint, tmp_path, monkeypatch):
    check_isolated()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    models = {"s/r1": checkpoint(), "s/r2": checkpoint(seed=1)}
    rounds = [add_round(project, name, model) for name, model in models.items()]
    project.set_current(rounds[0])
    build_selection(project, [], everything=True)
    expected = {name: Reference(model).prob(TEXT) for name, model in models.items()}
    check_a_read_only_copy(copy_of(project, tmp_path), "ray", expected)
    assert attempts_to_leave() == 0


@contextmanager
def load(server, expected, clients=12):
    """Each client has one request open at a time. Yields how many right answers each node has given."""
    nodes, done = Counter(), threading.Event()

    def client(start):
        for text in cycle(SENTENCES[start % len(SENTENCES) :]):
            status, headers, content = server.send("/predictions/sentiment", {"text": text})
            assert status == 200, content
            assert loads(content)["prob"] == pytest.approx(expected[text], abs=1e-5)
            verify({"text": text}, loads(content), task="sentiment", round_id=1, secret=SECRET)
            nodes[headers["Roundserve-Node"]] += 1
            if done.is_set():
                return

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client, start) for start in range(clients)]

        def answers():
            for each in running:
                assert not each.done(), each.result()
            return nodes.copy()

        try:
            yield answers
        finally:
            done.set()
    for each in running:
        each.result()


def test_two_nodes_share_the_load_and_survive_the_loss_of_one(site, checkpoint, tmp_path_factory):
    reference = Reference(checkpoint())
    expected = {text: reference.prob(text) for text in SENTENCES}
    options = {"MIN_REPLICAS": "1", "MAX_REPLICAS": "2", **MEMBER}
    with (
        cluster(private=tmp_path_factory.getbasetemp()) as nodes,
        serving(site, *RAY, "--ray-address", ADDRESS, **options) as server,
    ):
        worker = nodes.add_worker()
        workers_disk = Path(f"/proc/{worker.pid}/root")
        assert not (workers_disk / site.root.relative_to("/")).exists()
        with load(server, expected) as answers:
            eventually(lambda: len(answers()) == 2 and min(answers().values()) >= 50)  # Ray added the second replica
            assert not files_holding(workers_disk / "dev/shm/ray", SECRET, *SENTENCES)
            worker.kill()
            before = answers().total()
            eventually(lambda: answers().total() > before + 200)
            nodes.add_worker()
            eventually(lambda: len(answers()) == 3)
            print(f"Right answers by node: {dict(answers())}")
    assert server.process.returncode == 0
    assert not files_holding("/dev/shm/ray", SECRET, server.address.token, *SENTENCES)
    assert not list(Path("/dev/shm").glob("rs-*"))
