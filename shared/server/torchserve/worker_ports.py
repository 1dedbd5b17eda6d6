"""Ports for TorchServe's workers that no other server has.

Where its Java has no Unix sockets, as on Apple Silicon, TorchServe gives each new worker the next TCP port, from 9000
unless told otherwise, and never asks whether it is free.
"""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...errors import ServerError
from ...project.properties import listeners

_SETTING = "initial_worker_port"
_BLOCKS = range(12_300, 32_000, 250)  # below the ports that outgoing connections take


@contextmanager
def with_worker_ports(properties: dict[str, str]) -> Iterator[dict[str, str]]:
    """A block's first port is held as a claim on it, because the workers bind theirs only seconds later."""
    has_unix_sockets = sys.platform == "linux" and properties.get("use_native_io", "true").lower() == "true"
    if has_unix_sockets or _SETTING in properties:
        yield properties
        return
    own = {port for _, port in listeners(properties)}
    for first in _BLOCKS:
        block = range(first, first + _BLOCKS.step)
        with socket.socket() as claim:
            if own.isdisjoint(block) and _bound(claim, first) and all(map(_is_free, block[1:])):
                yield properties | {_SETTING: str(block[1])}
                return
    raise ServerError(f"no {_BLOCKS.step} ports in a row are free for workers; set {_SETTING} in config.properties")


def _bound(listener: socket.socket, port: int) -> bool:
    with suppress(OSError):
        listener.bind(("127.0.0.1", port))
        return True
    return False


def _is_free(port: int) -> bool:
    with socket.socket() as listener:
        return _bound(listener, port)
