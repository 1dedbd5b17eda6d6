"""Slow work gives way to small requests, with no flag passed through every call."""

import math
import os
import sys
import threading
import time
from contextlib import suppress

_NICENESS = 10
"""The scheduler then gives a background thread a tenth of a CPU that a small request wants too."""
_QUIET_AFTER_SECONDS = 1

_thread = threading.local()
_last_quick = -math.inf


def move_to_background() -> None:
    """For good, and with any thread that this one starts: only root may raise a priority again."""
    _thread.is_background = True
    if sys.platform == "linux":  # elsewhere a niceness is the whole process's
        with suppress(OSError):
            os.nice(_NICENESS)


def note_quick_work() -> None:
    global _last_quick
    _last_quick = time.monotonic()


def may_take_every_cpu() -> bool:
    """An engine's own threads keep their priority, so slow work leaves them alone while small requests come."""
    return not hasattr(_thread, "is_background") or time.monotonic() - _last_quick > _QUIET_AFTER_SECONDS
