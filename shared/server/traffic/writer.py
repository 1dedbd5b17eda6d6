"""The recorder's process: ``python -m …writer SOCKET``. It alone parses exchanges, and waits for the database.

`service.recording` has its messages. A line on standard input says that the server is stopping, and the end of
standard input that it has stopped.
"""

import logging
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from ...errors import RoundserveError
from ...examples import open_store
from ...examples.store import ExampleStore
from ...service.recording import FORMAT, GATHER_SECONDS, SKIPPED, STORED, Exchange
from .rows import to_be_stored

_LOCK_SECONDS = 2
_PURGE_SECONDS = 60
_HURRIED_SECONDS = 0.005
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading a reply may raise, since a round's own code may answer anything."""

logger = logging.getLogger("roundserve")


class _Writer:
    def __init__(self) -> None:
        self._store: ExampleStore | None = None
        self._failure = ""
        self._purge_seconds: float = _PURGE_SECONDS
        self._purged = -float(_PURGE_SECONDS)

    def write(self, lot: list[Exchange]) -> list[str]:
        """What became of each."""
        outcomes, rows = [], []
        for exchange in lot:
            self._purge_seconds = min(self._purge_seconds, max(1, exchange["retention"] / 10))
            try:
                row = to_be_stored(exchange)
            except _UNREADABLE:
                outcomes.append("unreadable")
                continue
            outcomes.append(STORED if row else SKIPPED)
            rows += [row] if row else []
        try:
            if rows:
                self._opened().save_all(rows)
                self._failure = ""
        except RoundserveError as error:
            self._fail(error)
            return ["database" if each == STORED else each for each in outcomes]
        return outcomes

    def purge(self) -> float:
        """If it is time. Returns the seconds until it is time again."""
        if time.monotonic() >= self._purged + self._purge_seconds:
            try:
                self._opened().purge()
            except RoundserveError as error:
                self._fail(error)
            self._purged = time.monotonic()
        return self._purged + self._purge_seconds - time.monotonic()

    def close(self) -> None:
        if self._store:
            self._store.close()
        self._store = None

    def _opened(self) -> ExampleStore:
        if self._store and self._store.is_gone:
            self.close()
        if self._store is None:
            self._store = open_store(None, wait=_LOCK_SECONDS)
        return self._store

    def _fail(self, error: Exception) -> None:
        self.close()
        if str(error) != self._failure:
            self._failure = str(error)
            logger.error("Traffic is dropped until the store of examples works again: %s", error)


def main(descriptor: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a supervisor may signal every process at once
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    listener, launcher = socket.socket(fileno=int(descriptor)), sys.stdin.fileno()
    writer, gather_seconds = _Writer(), GATHER_SECONDS
    sources: list[Any] = [listener, launcher]
    while (ready := wait(sources, writer.purge() if launcher in sources else 0)) or launcher in sources:
        for source in ready:
            if source is listener:
                sources.append(Connection(listener.accept()[0].detach()))
            elif isinstance(source, Connection):
                if not _serve(source, writer, gather_seconds):
                    sources.remove(source)
                    source.close()
            elif os.read(launcher, 1):
                gather_seconds = _HURRIED_SECONDS
            else:
                sources.remove(launcher)
    writer.close()


def _serve(host: "Connection[Any, Any]", writer: _Writer, gather_seconds: float) -> bool:
    """Whether the host is still there."""
    with suppress(EOFError, OSError):
        format, lot = host.recv()
        host.send((writer.write(lot) if format <= FORMAT else ["newer_archive"] * len(lot), gather_seconds))
        return True
    return False


if __name__ == "__main__":
    main(*sys.argv[1:])
