"""Scenarios under load. Each asserts what must hold, and returns its figures as a line of text."""

import json
import math
import re
import select
import socket
import time
from collections import Counter
from urllib.parse import urlsplit

from shared.config import Limits

from .rig import MARKER, megabytes, processes, workers
from .traffic import BUSY, kept_busy, run_all

LONG_INSIGHT = {"text": f"{MARKER} the soup was cold " * 120, "steps": 1000}


def mixed_load(server, traffic, requests, clients, most_growth=math.inf):
    """Every reply is its own request's right answer; no worker restarts; memory stays within `most_growth`."""
    first_uses = run_all(server, [traffic.insight(0), traffic.large(0)], 1)  # these load what is loaded late
    assert first_uses == {("insight", "answered"): 1, ("bulk", "answered"): 1}
    pids, outcomes, sizes = {each.pid for each in workers(server)}, Counter(), []
    started = time.monotonic()
    for quarter in range(4):
        outcomes += run_all(server, map(traffic.mixed, range(quarter, requests, 4)), clients)
        sizes.append((megabytes(workers(server)), megabytes(processes(server))))
    seconds = time.monotonic() - started

    refused = outcomes.pop(("insight", BUSY), 0)
    assert {outcome for _, outcome in outcomes} == {"answered"}, outcomes
    assert {kind for kind, _ in outcomes} >= {"signed", "bulk", "embed", "insight", "bad"}, outcomes
    assert len(pids) == len(re.search("Ready: (.*) on ", server.banner)[1].split(", "))
    assert {each.pid for each in workers(server)} == pids
    assert sizes[-1][1] <= (1 + most_growth) * min(whole for _, whole in sizes), sizes
    return (
        f"{sum(outcomes.values()):,} right answers ({outcomes['bad', 'answered']:,} to bad requests) and {refused} "
        f"insights refused as busy, in {seconds:.0f} s; after each quarter the workers held "
        f"{', '.join(str(size) for size, _ in sizes)} MB and the whole server {', '.join(str(s) for _, s in sizes)} MB"
    )


def killed_workers(server, traffic, kills, clients):
    """No request hangs, none gets a wrong answer, the other round goes on, and service returns by itself."""
    recoveries, bystanders = [], workers(server, "embed")

    def call_of(number):
        """Two clients always have a slow reply open when the worker dies."""
        return traffic.insight(number, 200) if number % clients < 2 else traffic.mixed(number)

    with kept_busy(server, call_of, clients) as by_kind:
        for _ in range(kills):
            time.sleep(1)
            (victim,) = workers(server, "sentiment")
            victim.kill()
            killed = time.monotonic()
            while traffic.signed(0).outcome(server) != "answered":
                assert time.monotonic() - killed < 120, "service did not return"
                time.sleep(0.1)
            recoveries.append(time.monotonic() - killed)
            assert workers(server, "sentiment") not in ([], [victim])
    assert {outcome for kind, outcome in by_kind if kind in ("embed", "other")} <= {"answered"}, by_kind
    assert workers(server, "embed") == bystanders != []
    outcomes = Counter(outcome for _, outcome in by_kind.elements())
    failures = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()) if outcome != "answered")
    return (
        f"{kills} kills: {outcomes['answered']:,} right answers; failures: {failures or 'none'}; "
        f"service back in {min(recoveries):.1f} to {max(recoveries):.1f} s"
    )


def overload(server, traffic):
    """A full queue refuses at once, predictions go on, and hanging up frees every place."""
    places, (worker,) = Limits().queued_insights, workers(server, "sentiment")
    assert traffic.insight(0).outcome(server) == "answered"
    threads, before = worker.num_threads(), megabytes([worker])
    waiting = [_start_insight(server) for _ in range(places + 8)]
    try:
        _await_refusals(waiting, len(waiting) - places)
        started = time.monotonic()
        assert run_all(server, map(traffic.insight, range(20)), 1) == {("insight", BUSY): 20}
        refusal = (time.monotonic() - started) / 20
        assert traffic.signed(0).outcome(server) == "answered"
    finally:
        for connection in waiting:
            connection.close()
    hung_up = time.monotonic()
    while worker.cpu_percent(0.3) > 0:
        assert time.monotonic() - hung_up < 20, "the worker still works for clients that have gone"
    idle = time.monotonic() - hung_up
    assert run_all(server, map(traffic.insight, range(places)), places) == {("insight", "answered"): places}
    assert worker.num_threads() <= threads
    return (
        f"refusals took {refusal * 1000:.0f} ms; after {len(waiting)} clients hung up the worker was idle within "
        f"{idle:.1f} s, with all {places} places free; it held {before} MB before and {megabytes([worker])} MB after"
    )


def _await_refusals(connections, count):
    """They show that the queue is full. A request sent to find that out might itself take the last place."""
    unanswered = list(connections)
    while count:
        readable, _, _ = select.select(unanswered, [], [], 120)
        assert readable, "a full queue did not refuse"
        for connection in readable:
            unanswered.remove(connection)
            count -= connection.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 503"


def _start_insight(server):
    url, body = urlsplit(server.address.url), json.dumps(LONG_INSIGHT)
    connection = socket.create_connection((url.hostname, url.port))
    headers = f"Host: {url.netloc}\r\nAuthorization: Bearer {server.address.token}\r\nContent-Length: {len(body)}"
    connection.sendall(f"POST /explanations/sentiment HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
    return connection
