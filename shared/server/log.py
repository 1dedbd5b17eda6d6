"""Keeping a server's log, which gains a line with each request, from filling the disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

LARGEST_LOG_BYTES = 100 * 10**6
_CHECK_SECONDS = 10


def rotate(log: Path, limit: int = LARGEST_LOG_BYTES) -> None:
    """It is copied and emptied, not renamed, because the workers and the JVM hold it open."""
    with suppress(OSError):
        if log.stat().st_size > limit:
            with suppress(OSError):  # on a full disk, emptying it matters most
                shutil.copyfile(log, log.with_name(f"{log.name}.1"))
            os.truncate(log, 0)


@contextmanager
def rotating(log: Path) -> Iterator[None]:
    stopped = Event()

    def keep() -> None:
        while not stopped.wait(_CHECK_SECONDS):
            rotate(log)

    Thread(target=keep, name="log", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
