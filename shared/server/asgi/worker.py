"""The process that runs one archive: ``python -m …worker ARCHIVE WORKERS SOCKET CHANGES [shadow]``.

Messages are pickles, on a socket pair that only the frontend holds the other end of. The frontend
sends ``(key, request)``, or ``(key, None)`` when that client has gone. The worker first sends
None, or why it cannot load; then ``(key, response, samples)`` for each request, and for each `PING`.
"""

import atexit
import gc
import json
import os
import pickle
import select
import signal
import socket
import struct
import sys
import traceback
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, TypeAlias

from ...archive.protocol import Pending, Request, Response
from ...errors import RoundserveError
from ...local.service import open_service
from ...service.metrics import Metric
from ..overrides import Changes, apply
from ..traffic.priority import give_way, shadow_variables

LENGTH = struct.Struct("!Q")
BATCH_SIZE = 64
PING = -1
"""A key that comes with no request, and goes back with no response."""
SHADOW = "shadow"


Sample: TypeAlias = tuple[str, float, Mapping[str, str]]
"""A metric's name, the value, and the labels."""


class Samples:
    """Collects from several threads. The samples leave with the next response, so they cost no message."""

    def __init__(self) -> None:
        self._waiting: deque[Sample] = deque()

    def add(self, metric: Metric, value: float, labels: Mapping[str, str]) -> None:
        self._waiting.append((metric.name, value, labels))

    def take(self) -> list[Sample]:
        """One thread at a time may take."""
        return [self._waiting.popleft() for _ in range(len(self._waiting))]


def frame(message: object) -> bytes:
    content = pickle.dumps(message)
    return LENGTH.pack(len(content)) + content


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, RoundserveError) else f"{type(error).__name__}: {error}"


def portable(response: Response) -> Response:
    """An archive's own classes exist in its process only."""
    return Response(response.status, response.body, dict(response.headers))


class _Worker:
    def __init__(self, archive: Path, workers: int, front: socket.socket, changes: Changes) -> None:
        self._front = front
        self._incoming = select.poll()
        self._incoming.register(front, select.POLLIN)
        self._sending = Lock()
        self._samples = Samples()
        self._service = open_service(archive, amend=partial(apply, changes), workers=workers, sink=self._samples.add)
        self._waiting: dict[int, Request] = {}
        self._running: dict[int, Pending] = {}

    def run(self) -> None:
        """Whatever arrived during one batch is the next, so a lone request never waits for company."""
        with suppress(EOFError, ConnectionError):
            self._front.sendall(frame(None))
            while True:
                while not self._waiting or self._incoming.poll(0):
                    self._receive()
                keys = list(islice(self._waiting, BATCH_SIZE))
                pending = self._service.submit([self._waiting.pop(key) for key in keys])
                for key, waiting in zip(keys, pending, strict=True):
                    self._running[key] = waiting
                    waiting.future.add_done_callback(partial(self._reply, key))
        for waiting in list(self._running.values()):
            waiting.cancel()

    def _receive(self) -> None:
        (size,) = LENGTH.unpack(self._read(LENGTH.size))
        key, request = pickle.loads(self._read(size))
        if request is not None:
            self._waiting[key] = request
        elif key == PING:
            with self._sending:
                self._front.sendall(frame((PING, None, [])))
        elif waiting := self._running.get(key):
            waiting.cancel()
        else:
            self._waiting.pop(key, None)

    def _read(self, size: int) -> bytes:
        content = b""
        while len(content) < size:
            if not (part := self._front.recv(size - len(content), socket.MSG_WAITALL)):
                raise EOFError
            content += part
        return content

    def _reply(self, key: int, future: Future[Any]) -> None:
        del self._running[key]
        if not future.cancelled() and not future.exception():  # only cancelled work raises
            with self._sending, suppress(ConnectionError):
                self._front.sendall(frame((key, portable(future.result()), self._samples.take())))


def main(archive: str, workers: str, descriptor: str, changes: str = "{}", role: str = "") -> None:
    # A supervisor may signal every process at once, and the frontend still needs this one to drain.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    atexit.register(gc.freeze)  # or Python spends over a second collecting torch and transformers as it exits
    with socket.socket(fileno=int(descriptor)) as front:
        try:
            if role == SHADOW:
                os.environ.update(shadow_variables())
            worker = _Worker(Path(archive), int(workers), front, json.loads(changes))
        except Exception as error:
            traceback.print_exc()
            front.sendall(frame(cause_of(error)))
        else:
            if role == SHADOW:
                give_way()
            worker.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
