"""The front's bounds on a worker's silence and on request bodies. Ticks, not clocks, drive these tests."""

import asyncio
import json
import os
import signal
import subprocess
from dataclasses import dataclass

import httpx2
import psutil
import pytest
from fastapi import Request, Response

from shared.server.asgi.watchdog import Watchdog
from shared.server.traffic.shares import field_of
from shared.web import bodies, listening
from shared.web.app import new_app

from .calls import eventually

TIMEOUT = 40


@dataclass
class Worker:
    pid: int
    answers: bool = False
    heard: int = 0
    first: int | None = None

    def ping(self):
        self.heard += self.answers

    def oldest(self):
        return self.first


def verdict(worker, ticks=2000):
    """At which tick it stopped being responsive, at which it was given up, and why."""
    watchdog, doubted = Watchdog(worker, TIMEOUT), None
    for tick in range(ticks):
        cause = watchdog.tick()
        doubted = doubted or (None if watchdog.is_responsive else tick)
        if cause:
            return doubted, tick, cause
    return doubted, None, None


@pytest.fixture
def spinning():
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as process:
        eventually(lambda: psutil.Process(process.pid).cpu_times().user)
        yield process.pid
        process.kill()


def test_a_busy_worker_has_the_whole_timeout_and_a_stopped_one_far_less(spinning):
    assert verdict(Worker(spinning))[:2] == (TIMEOUT / 4, TIMEOUT)
    os.kill(spinning, signal.SIGSTOP)
    eventually(lambda: psutil.Process(spinning).status() == psutil.STATUS_STOPPED)
    assert verdict(Worker(spinning)) == (3, 15, "it has not run for 15 s")


def test_a_handler_that_waits_on_something_else_has_the_whole_timeout():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as waiting:
        eventually(lambda: psutil.Process(waiting.pid).status() == psutil.STATUS_SLEEPING)
        assert verdict(Worker(waiting.pid))[:2] == (TIMEOUT / 4, TIMEOUT)


def test_a_worker_that_answers_pings_is_given_up_only_for_a_request_that_never_ends(spinning):
    assert verdict(Worker(spinning, answers=True)) == (None, None, None)
    assert verdict(Worker(spinning, answers=True, first=7))[2] == f"it has spent {30 * TIMEOUT} s on one request"


def ask_app(scenario):
    async def main():
        app, arrived, release = new_app(), asyncio.Semaphore(0), asyncio.Event()

        @app.post("/")
        async def hold(request: Request):
            body = await bodies.read_body(request, 10**7)
            arrived.release()
            await release.wait()
            return Response(str(len(body)))

        app.add_middleware(bodies.BytesInFlight, most=1_000_000)
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://front") as client:
            await scenario(lambda content: client.post("/", content=content), arrived, release)

    asyncio.run(main())


def test_large_bodies_share_one_bound_and_leave_room_for_small_ones():
    async def scenario(post, arrived, release):
        held = [asyncio.create_task(post(bytes(700_000)))]
        await arrived.acquire()
        refused = await post(bytes(100_000))
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        held.append(asyncio.create_task(post(bytes(60_000))))
        await arrived.acquire()
        release.set()
        assert [(await each).text for each in held] == ["700000", "60000"]
        assert (await post(bytes(700_000))).status_code == 200

    ask_app(scenario)


def test_an_upload_that_stalls_is_ended_and_frees_its_bytes(monkeypatch):
    async def stalling():
        yield bytes(60_000)
        await asyncio.Event().wait()

    async def scenario(post, _, release):
        release.set()
        with monkeypatch.context() as patch:
            patch.setattr(bodies, "UPLOAD_SECONDS", 0)
            ended = await post(stalling())
        assert (ended.status_code, ended.headers["Connection"], "60,000 bytes" in ended.text) == (408, "close", True)
        assert (await post(bytes(740_000))).status_code == 200

    ask_app(scenario)


def answer_to(sent):
    """All that a real server writes to a connection, until it closes that."""

    async def slow_ok(scope, receive, send):
        await asyncio.sleep(0.2)
        await Response("ok")(scope, receive, send)

    async def exchange():
        server, listener = listening.server_for(slow_ok), listening.listen("127.0.0.1", 0)
        serving = asyncio.create_task(server.serve([listener]))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(sent)
        try:
            return await reader.read()
        finally:
            writer.close()
            server.should_exit = True
            await serving

    return asyncio.run(exchange())


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\nHost: a"])
def test_headers_that_never_end_are_given_up(sent, monkeypatch):
    monkeypatch.setattr(listening, "_KEEP_ALIVE_SECONDS", 0.1)
    assert answer_to(sent) == b""


def test_the_deadline_for_headers_spares_a_slow_reply(monkeypatch):
    monkeypatch.setattr(listening, "_KEEP_ALIVE_SECONDS", 0.1)
    assert answer_to(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").endswith(b"ok")


def test_headers_past_the_limit_are_refused():
    sent = b"GET / HTTP/1.1\r\nPadding: ".ljust(2**20 + 1, b"a")
    assert answer_to(sent).endswith(b"the headers have more than 1,048,576 bytes")


@pytest.mark.parametrize("padding", [0, 50_000])
def test_a_field_is_found_alike_in_a_body_of_any_size(padding):
    body = {"x": [0.5] * padding, "inner": {"model": "a"}, "uid": 7}
    assert [field_of(b"\xef\xbb\xbf" + json.dumps(body).encode(), name) for name in ("uid", "model")] == [7, None]
    assert field_of(b"[" * (padding * 2) + b'"uid"', "uid") is None
