"""When a request is sent again, and after how long. No request changes a server, so any may be repeated."""

import math
import random
import time
from typing import Any

from ..errors import ServerError
from .connections import Cut, NoAnswer, Received
from .replies import Refused, parse_reply

FIRST_PAUSE = 0.5
_DOUBLINGS = 4
_PASSING = (429, 502, 503, 507)
"""A gateway's throttle and its word for a cut connection; a full queue or no worker; a worker that died."""
_WORKER_DIED = b"Worker died"
"""TorchServe says this with a 500 too. Any other 500 would come again."""


class Attempts:
    """Those of one request."""

    def __init__(self, name: str, retries: int, timeout: float | None) -> None:
        self._name, self._retries, self._failures = name, retries, 0
        self._deadline = time.monotonic() + (timeout or math.inf)
        self._latest: Received | None = None

    def read(self, received: Received) -> Any:
        self._latest = received
        return parse_reply(self._name, received.status, received.body)

    def pause_after(self, error: ServerError) -> float:
        """The seconds to wait before the next attempt. Raises `error` if there is to be none."""
        received, self._latest = self._latest, None
        asked = float(received.retry_after) if received and received.retry_after.isdecimal() else 0
        # At random, or clients that were refused together would come back together.
        pause: float = asked + FIRST_PAUSE * 2 ** min(self._failures, _DOUBLINGS) * random.uniform(0.5, 1)
        is_last = self._failures >= self._retries or time.monotonic() + pause > self._deadline
        if is_last or not self._may_pass(error, received):
            raise error
        self._failures += 1
        return pause

    def _may_pass(self, error: ServerError, received: Received | None) -> bool:
        if isinstance(error, Refused) and received:
            return error.status in _PASSING or (error.status == 500 and _WORKER_DIED in received.body)
        # A server that was there a moment ago may be starting again. One that never answered has a wrong address.
        return isinstance(error, NoAnswer if self._failures else Cut)
