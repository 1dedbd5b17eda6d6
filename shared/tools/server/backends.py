"""The hosts that `serve` can start. Those that are extras are imported only when chosen."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Protocol

from ...errors import ConfigError, MissingExtra
from .address import Address
from .launch import Launch
from .store import StoredRound
from .torchserve import TorchServe

_FRONT = ("fastapi", "prometheus_client", "uvicorn")
_NEEDS = {"torchserve": ("ts",), "fastapi": _FRONT, "ray": ("ray", *_FRONT)}
BACKENDS = tuple(_NEEDS)


class Backend(Protocol):
    def running(self, rounds: Sequence[StoredRound]) -> AbstractContextManager[Address]: ...

    def wait(self) -> None: ...


def open_backend(name: str, launch: Launch, ray_address: str | None = None) -> Backend:
    if ray_address and name != "ray":
        raise ConfigError("--ray-address needs --backend ray")
    if not all(map(find_spec, _NEEDS[name])):
        if name == "torchserve":
            raise ConfigError("TorchServe is not installed; install it, or pass --backend fastapi")
        raise MissingExtra(f"--backend {name}", name)
    if name == "fastapi":
        from .asgi.pool import FastApi

        return FastApi(launch)
    if name == "ray":
        from .asgi.ray_cluster import set_variables

        address = ray_address or os.environ.get("RAY_ADDRESS") or None
        set_variables(address)
        from .asgi.ray_serve import RayServe

        return RayServe(launch, address)
    return TorchServe(launch)
