"""Slow work gives way to small requests, with no flag passed through every call."""

import math
import os
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

_NICENESS = 10
"""The scheduler then gives a background thread a tenth of a CPU that a small request wants too."""
_QUIET_AFTER_SECONDS = 1
_USUAL_TURN_SECONDS, _SHORT_TURN_SECONDS = sys.getswitchinterval(), 1e-4

_thread = threading.local()
_last_quick = -math.inf
_in_python: set[Future[Any]] = set()
_turns = threading.Lock()


def move_to_background() -> None:
    """For good, and with any thread that this one starts: only root may raise a priority again."""
    _thread.is_background = True
    if sys.platform == "linux":  # elsewhere a niceness is the whole process's
        with suppress(OSError):
            os.nice(_NICENESS)


def take_short_turns_until(work: Future[Any]) -> None:
    """For work in pure Python. A small request gives up the GIL many times, and would wait 5 ms for it each time."""

    def end(_: object) -> None:
        with _turns:
            _in_python.remove(work)
            sys.setswitchinterval(_SHORT_TURN_SECONDS if _in_python else _USUAL_TURN_SECONDS)

    with _turns:
        _in_python.add(work)
        sys.setswitchinterval(_SHORT_TURN_SECONDS)
    work.add_done_callback(end)


def note_quick_work() -> None:
    global _last_quick
    _last_quick = time.monotonic()


def may_take_every_cpu() -> bool:
    """An engine's own threads keep their priority, so slow work leaves them alone while small requests come."""
    return not hasattr(_thread, "is_background") or time.monotonic() - _last_quick > _QUIET_AFTER_SECONDS
