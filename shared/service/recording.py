"""Handing exchanges to the recorder, a process that ``roundserve serve`` starts. So no archive needs a database.

A host sends ``(FORMAT, exchanges)`` over a private socket. It gets back what became of each, and how long to gather
the next lot. Both are pickles of built-in types, because an archive may be older than its recorder.
"""

import json
import os
import random
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Client, Connection
from threading import Event, Lock, Thread
from typing import Any, NotRequired, Self, TypedDict

from ..archive.protocol import Pending, Request, Response
from ..archive.record import Record
from .apis import APIS
from .metrics import NOT_RECORDED, RECORDED, Sink

FORMAT = 1
VARIABLE = "ROUNDSERVE_RECORDER"
"""Gives TorchServe's workers the socket and the `Recording`, as JSON."""
UID_HEADER = "roundserve-uid"
"""Says who asks, where a body has no place for "uid"."""
GATHER_SECONDS = 0.5
STORED, SKIPPED = "stored", "skipped"
"""What may become of an exchange. Any other word is the reason why it was dropped."""

_QUEUE_BYTES = 64 * 2**20
_BYTES_BESIDE_BODIES = 1024
_FLUSH_SECONDS = 20


class Answer(TypedDict):
    round: int
    digest: str
    status: int
    body: bytes


class Exchange(TypedDict):
    """Of a request it has the body, the route and the uid. The other headers and the query may hold a token."""

    task: str
    mode: str
    path: str
    content_type: str
    body: bytes
    uid: str | None
    at: float
    retention: int
    answer: Answer
    shadow: NotRequired[Answer]


@dataclass(frozen=True)
class Recording:
    share: float
    retention: int
    """In seconds."""

    def draws(self) -> bool:
        return random.random() < self.share


def probe_body(record: Record) -> bytes:
    """The example, in a layout by which a server knows that it is not traffic."""
    return json.dumps(record.interface.example, separators=("\t,", "\t:")).encode()


def is_traffic(record: Record, request: Request, response: Response) -> bool:
    """Whether it is a prediction that a client asked for and got."""
    api = APIS.get(request.route.path)
    if response.status != 200 or request.route.explain or (api and api.method == "GET"):
        return False
    return b"\t:" not in request.body[:100] or request.body != probe_body(record)


def answer_of(record: Record, response: Response) -> Answer:
    return Answer(round=record.round_id, digest=record.digest, status=response.status, body=response.body)


def exchange_of(record: Record, request: Request, response: Response, uid: str | None, retention: int) -> Exchange:
    return Exchange(
        task=record.task,
        mode=record.mode,
        path=request.route.path,
        content_type=request.content_type,
        body=request.body,
        uid=uid or None,
        at=time.time(),
        retention=retention,
        answer=answer_of(record, response),
    )


def size_of(exchange: Exchange) -> int:
    replies = len(exchange["answer"]["body"]) + (len(exchange["shadow"]["body"]) if "shadow" in exchange else 0)
    return len(exchange["body"]) + replies + len(exchange["uid"] or "") + _BYTES_BESIDE_BODIES


class Outbox:
    """A queue bounded in bytes. Its thread wakes twice a second, and then only moves bytes."""

    def __init__(self, socket: str, sink: Sink, capacity: int = _QUEUE_BYTES) -> None:
        self._socket, self._sink, self._room = socket, sink, capacity
        self._waiting: list[Exchange] = []
        self._lock, self._closing = Lock(), Event()
        self._connection: Connection[Any, Any] | None = None
        self._gather_seconds = GATHER_SECONDS
        self._thread = Thread(target=self._run, name="outbox", daemon=True)

    def put(self, exchange: Exchange) -> None:
        """Never waits, and never raises."""
        with self._lock:
            if (size := size_of(exchange)) <= self._room:
                self._room -= size
                self._waiting.append(exchange)
                if self._thread.ident is None:
                    self._thread.start()
                return
        self._count([exchange], ["queue_full"])

    def close(self) -> None:
        """Hand over what is queued."""
        self._closing.set()
        if self._thread.ident:
            self._thread.join(_FLUSH_SECONDS)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(self._gather_seconds)
            self._flush()

    def _flush(self) -> None:
        with self._lock:
            lot, self._waiting = self._waiting, []
        if lot:
            self._count(lot, self._send(lot))
            size = sum(map(size_of, lot))
            with self._lock:
                self._room += size

    def _send(self, lot: list[Exchange]) -> list[str]:
        outcomes = ["no_recorder"] * len(lot)
        with suppress(OSError, EOFError):
            connection, self._connection = self._connection, None
            if connection is None or connection.poll():  # only a recorder that has ended speaks unasked
                connection = Client(self._socket, "AF_UNIX")
            connection.send((FORMAT, lot))
            outcomes, self._gather_seconds = connection.recv()
            self._connection = connection
        return outcomes

    def _count(self, lot: Sequence[Exchange], outcomes: Sequence[str]) -> None:
        found = Counter((each["task"], each["answer"]["round"], end) for each, end in zip(lot, outcomes, strict=True))
        for (task, round, outcome), count in found.items():
            labels = {"task": task, "round": f"r{round}"}
            if outcome == STORED:
                self._sink(RECORDED, count, labels)
            elif outcome != SKIPPED:
                self._sink(NOT_RECORDED, count, labels | {"reason": outcome})


class Tap:
    """Records from within a worker, for a host whose frontend is not ours."""

    def __init__(self, record: Record, recording: Recording, outbox: Outbox) -> None:
        self._record, self._recording, self._outbox = record, recording, outbox

    @classmethod
    def from_environment(cls, record: Record, sink: Sink) -> Self | None:
        if not (value := os.environ.get(VARIABLE)):
            return None
        given = json.loads(value)
        return cls(record, Recording(given["share"], given["retention"]), Outbox(given["socket"], sink))

    def watch(self, request: Request, pending: Pending, uid: str) -> None:
        def keep(done: Future[Response]) -> None:
            if not (done.cancelled() or done.exception()) and is_traffic(self._record, request, done.result()):
                self._outbox.put(exchange_of(self._record, request, done.result(), uid, self._recording.retention))

        if self._recording.draws():
            pending.future.add_done_callback(keep)
