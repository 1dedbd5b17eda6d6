"""What goes wrong or is changed under load, other than a death: a frozen worker, a promotion, a key and a token."""

import time
from dataclasses import replace

import psutil
import pytest

from shared import verify
from shared.keys import Keyring
from tests.server.calls import eventually
from tests.support.checkpoints import Reference
from tests.support.servers import Server, roundserve

from .rig import workers
from .traffic import BUSY, kept_busy


def frozen_worker(server, traffic, backend, clients):
    """No request waits for ever, the other rounds go on, and the worker is replaced."""
    (victim,), doubted = workers(server, "sentiment"), None
    with kept_busy(server, traffic.mixed, clients) as outcomes:
        victim.suspend()
        frozen = time.monotonic()
        if backend != "torchserve":
            eventually(lambda: server.send("/ready", method="GET")[0] == 503)
            doubted = time.monotonic() - frozen
        eventually(lambda: not victim.is_running() or victim.status() == psutil.STATUS_ZOMBIE, 300)
        eventually(lambda: traffic.signed(0).outcome(server) == "answered")
        back = time.monotonic() - frozen
    assert {outcome for kind, outcome in outcomes if kind in ("embed", "other")} == {"answered"}, outcomes
    assert backend == "torchserve" or server.send("/ready", method="GET")[0] == 200
    return f"service back in {back:.0f} s" + (f"; /ready said 503 after {doubted:.0f} s" if doubted else "")


def changes_under_load(server, traffic, project, backend, clients):
    """Each change holds from the moment its command ends, and costs no request its answer."""

    def run(*words):
        done = roundserve(project.root, *words)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    text = traffic.texts[0]
    expected = {1: traffic.prob[text], 2: pytest.approx(Reference(project.root / "models/next").prob(text), abs=1e-5)}

    def check(reply):
        reply = verify({"text": text}, reply, task="sentiment", round_id=None)
        assert reply["prob"] == expected[reply["round_id"]]

    def call_of(number):
        to_the_task = replace(traffic.signed(0), path="/predictions/sentiment", body={"text": text}, check=check)
        return traffic.mixed(number) if number % 2 else to_the_task

    def current():
        return server.ask("/predictions/sentiment", {"text": text})

    with kept_busy(server, call_of, clients) as outcomes:
        run("promote", "sentiment/r2")
        assert current()["round_id"] == 2
        old_key = current()["key_id"]
        run("keys", "rotate")
        assert current()["key_id"] == Keyring("sentiment", 2).signing_key().id != old_key
        if backend != "torchserve":  # which has no named tokens
            guest = Server(replace(server.address, token=run("tokens", "add", "guest")))
            check(guest.ask("/predictions/sentiment", {"text": text}))
            run("tokens", "revoke", "guest")
            guest.ask("/predictions/sentiment", {"text": text}, 401)
        run("rollback", "sentiment")
        assert current()["round_id"] == 1
        run("unload", "sentiment/r2")
    outcomes.pop(("insight", BUSY), None)
    assert {outcome for _, outcome in outcomes} == {"answered"}, outcomes
    return f"{outcomes.total():,} right answers and no failure"
