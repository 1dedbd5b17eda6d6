"""The hosts that `serve` can start. Those that are extras are imported only when chosen."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Protocol

from ...errors import MissingExtra
from ..project import RoundFolder
from .address import Address
from .launch import Launch
from .torchserve import TorchServe

BACKENDS = ("torchserve", "fastapi")
_FRONT = ("fastapi", "prometheus_client", "uvicorn")


class Backend(Protocol):
    def running(self, rounds: Sequence[RoundFolder]) -> AbstractContextManager[Address]: ...

    def wait(self) -> None: ...


def open_backend(name: str, launch: Launch) -> Backend:
    if name == "torchserve":
        return TorchServe(launch)
    if not all(map(find_spec, _FRONT)):
        raise MissingExtra(f"--backend {name}", name)
    from .asgi.pool import FastApi

    return FastApi(launch)
