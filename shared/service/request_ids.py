"""The id by which a reply is found in a log."""

import os
import re

REQUEST_ID_HEADER = "X-Request-Id"
CLIENTS_ID_HEADER = "X-Client-Request-Id"
"""TorchServe puts an id of its own into the usual header, so there the client's comes back in this one."""
_LONGEST = 128
_UNSAFE = re.compile(r"[^\w.,:;/+=@|~#-]", re.ASCII)


def request_id(given: str) -> str:
    """The client's, as one word that is safe in a header and a log; or else a new one."""
    return _UNSAFE.sub("_", given.strip()[:_LONGEST]) or os.urandom(16).hex()


def log_line(identifier: str, status: int, round_name: str, more: str = "") -> str:
    """It has nothing of the path, the query or the body, any of which may hold a user's text."""
    return f"request_id={identifier} status={status} round={round_name or '-'}{more}\n"
