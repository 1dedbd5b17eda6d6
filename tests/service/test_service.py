"""Slow work beside quick work, and faults of our own. Events, not clocks, order these tests."""

import json
import os
import sys
from collections import Counter
from threading import Event, get_ident

import pytest

from shared.errors import ConfigError
from shared.models.cancellation import Cancelled
from shared.models.priority import may_take_every_cpu
from shared.service import Service, wire
from tests.support.projects import add_round, as_request, ask, ask_all, open_round

QUICK = as_request({"text": "good"})
INSIGHT = as_request({"text": "good", "insight": True, "steps": 2})
BULK = as_request({"inputs": ["the soup was cold"] * 200})
LARGE = as_request({"inputs": ["the soup was cold"] * 2000})


@pytest.fixture(scope="module")
def service(module_project, checkpoint):
    limits = {"queued_insights": 2, "queued_bulk": 2}
    return open_round(add_round(module_project, "t/r1", checkpoint("bert"), limits=limits))


@pytest.fixture
def gate(service, monkeypatch):
    """Holds slow jobs at their start until it is set."""
    gate, run = Event(), service.run
    gate.reached, gate.ended = Event(), []

    def held(jobs):
        if jobs[0].insight or len(jobs[0].inputs) > 1:
            gate.reached.set()
            assert gate.wait(60)
        gate.ended.append(Cancelled)
        replies = run(jobs)
        gate.ended[-1] = None
        return replies

    monkeypatch.setattr(service, "run", held)
    yield gate
    gate.set()


@pytest.mark.parametrize("slow", [INSIGHT, BULK], ids=["insight", "bulk"])
def test_slow_requests_hold_up_nothing_and_a_full_queue_refuses_at_once(service, gate, slow):
    first, second, third, quick = service.submit([slow, slow, slow, QUICK])

    assert [each.future.done() for each in (first, second, third, quick)] == [False, False, True, True]
    assert quick.future.result().status == 200
    assert (third.future.result().status, third.future.result().headers["Retry-After"]) == (503, "1")
    gate.set()
    assert first.future.result().body == second.future.result().body == service.answer([slow])[0].body
    assert service.submit([slow])[0].future.result().status == 200


def test_work_stops_when_its_client_has_gone(service, gate):
    running, waiting = service.submit([INSIGHT, INSIGHT])
    assert gate.reached.wait(60)
    running.cancel()
    waiting.cancel()
    gate.set()
    assert service.submit([INSIGHT])[0].future.result().status == 200
    assert gate.ended == [Cancelled, None], "the first is cut short, and the second never starts"


def test_our_own_fault_fails_one_request_and_logs_no_text(service, monkeypatch, caplog):
    predict, private = service.pipeline.predict, " ".join(["private", "words"])

    def faulty(jobs):
        if any(private in job.texts.values() for job in jobs):
            raise KeyError(private)
        return predict(jobs)

    monkeypatch.setattr(service.pipeline, "predict", faulty)
    replies = ask_all(service, [{"text": "good"}, {"text": private}, {"text": "bad"}])
    assert [status for status, _ in replies] == [200, 500, 200]
    assert "KeyError" in caplog.text
    assert private not in caplog.text + json.dumps(replies)


def test_a_round_that_signs_does_not_start_without_a_secret(service, module_project, monkeypatch, tmp_path):
    monkeypatch.setenv("ROUNDSERVE_SECRETS_FILE", str(tmp_path / "none.json"))
    with pytest.raises(ConfigError, match="no secret: set ROUNDSERVE_SECRET_T_R1"):
        Service(module_project.root / "unpacked/t/r1")


def test_a_large_body_is_read_beside_small_requests_and_keeps_its_own_status(service, monkeypatch):
    tokenize, go_on = service.pipeline.tokenize, Event()

    def held(model, inputs):
        assert len(inputs) == 1 or go_on.wait(60)
        return tokenize(model, inputs)

    monkeypatch.setattr(service.pipeline, "tokenize", held)
    large, too_large, quick = service.submit([LARGE, as_request({"inputs": ["tea " * 500] * 300}), QUICK])
    assert quick.future.result(0).status == 200
    assert not (large.accepted.is_set() or too_large.accepted.is_set() or too_large.future.done())
    go_on.set()
    assert (too_large.future.result().status, too_large.accepted.is_set()) == (413, False)
    assert large.future.result().body == service.answer([LARGE])[0].body


def test_however_many_large_bodies_wait_to_be_read_no_other_request_does(service, monkeypatch):
    decode, go_on, submitter = wire.decode, Event(), get_ident()
    large = as_request({"text": "hi", "x": [0.1] * 20_000})

    def held(request, *limits, **options):
        assert request is not large or (get_ident() != submitter and go_on.wait(60))
        return decode(request, *limits, **options)

    monkeypatch.setattr(wire, "decode", held)
    *larges, long, quick = service.submit([large] * 6 + [as_request({"text": "tea " * 5000}), QUICK])
    try:
        assert [each.future.result(0).status for each in (*larges[2:], quick)] == [503] * 4 + [200]
        assert long.future.result(60).status == 200
        assert sys.getswitchinterval() < 0.0005
    finally:
        go_on.set()
    assert [each.future.result(60).status for each in larges[:2]] == [200, 200]


def test_a_burst_of_long_texts_is_never_refused(service):
    pending = service.submit([as_request({"text": "tea " * 5000})] * 12)
    assert [each.future.result(60).status for each in pending] == [200] * 12


def test_one_long_text_does_not_wait_for_bulk_work(service, gate):
    bulk, long = service.submit([BULK, as_request({"text": "tea " * 5000})])
    assert (long.future.result(60).status, bulk.future.done()) == (200, False)
    gate.set()
    assert bulk.future.result().status == 200


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux has a thread a priority of its own")
@pytest.mark.parametrize("slow", [INSIGHT, BULK, LARGE], ids=["insight", "bulk", "large"])
def test_slow_work_gives_way_to_small_requests(service, monkeypatch, slow):
    own, seen, run = os.nice(0), [], service.run
    monkeypatch.setattr("shared.models.priority._QUIET_AFTER_SECONDS", 1e6)
    monkeypatch.setattr(service, "run", lambda jobs: seen.append((os.nice(0), may_take_every_cpu())) or run(jobs))
    for request in (QUICK, slow, QUICK):
        service.submit([request])[0].future.result()
    assert seen == [(own, True), (min(own + 10, 19), False), (own, True)]


@pytest.mark.parametrize(
    ("variable", "keys", "loads"), [("", {}, True), ("0", {}, False), ("", {"insights": False}, False)]
)
def test_a_server_loads_the_model_for_gradients_before_it_is_asked(
    project, checkpoint, monkeypatch, variable, keys, loads
):
    monkeypatch.setenv("ROUNDSERVE_PRELOAD_INSIGHTS", variable)
    service = open_round(add_round(project, "t/r1", checkpoint("bert"), **keys))
    for send, expected in ((service.answer, False), (service.submit, loads)):
        send([QUICK])
        service._insights.thread.submit(int).result()
        assert ("explainer" in vars(service.pipeline.model)) is expected
    if keys:
        assert '"insights": false' in ask(service, {"text": "tea", "insight": True}, 422)["message"]
        assert (service.record.interface.explains, service.record.interface.insight_methods) == (False, [])


def test_a_batch_that_runs_again_is_counted_once_and_windows_count_as_one_text(project, checkpoint, monkeypatch):
    counts = Counter()
    round = add_round(project, "t/r1", checkpoint("bert"), max_length=16, window_label="positive")
    service = open_round(round, sink=lambda metric, value, _: counts.update({metric.name: value}))
    seal = service._seal
    monkeypatch.setattr(service, "_seal", lambda each, reply: 1 / 0 if "bad" in each.body else seal(each, reply))
    pair = {"text": "good day 😍 " * 20, "text_pair": "cold soup " * 20}
    answers = ask_all(service, [{"inputs": [pair, "tea"]}, {"text": "tea", "bad": True}])
    assert [status for status, _ in answers] == [200, 500]
    found = [counts[f"roundserve_{name}_total"] for name in ("labels", "scores", "requests", "truncations", "unknown")]
    assert found == [2, 2, 2, 1, 1]
