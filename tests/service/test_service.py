"""Slow work beside quick work, and faults of our own. Events, not clocks, order these tests."""

import json
from concurrent.futures import CancelledError
from threading import Event

import pytest

from shared.errors import ConfigError
from shared.models.cancellation import Cancelled
from shared.service import Service
from tests.support.projects import add_round, as_request, ask_all, open_round

QUICK = as_request({"text": "good"})
INSIGHT = as_request({"text": "good", "insight": True, "steps": 2})
BULK = as_request({"inputs": ["the soup was cold"] * 200})


@pytest.fixture(scope="module")
def service(module_project, checkpoint):
    limits = {"queued_insights": 2, "queued_bulk": 2}
    return open_round(add_round(module_project, "t/r1", checkpoint("bert"), limits=limits))


@pytest.fixture
def gate(service, monkeypatch):
    """Holds slow jobs at their start until it is set."""
    gate, run = Event(), service.run
    gate.reached = Event()

    def held(jobs):
        if jobs[0].insight or len(jobs[0].inputs) > 1:
            gate.reached.set()
            assert gate.wait(60)
        return run(jobs)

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
    with pytest.raises(Cancelled):
        running.future.result()
    with pytest.raises(CancelledError):
        waiting.future.result()
    assert service.submit([INSIGHT])[0].future.result().status == 200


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
