"""The hosts that `serve` can start. Each is imported only when chosen."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Protocol

from ..errors import ConfigError, MissingExtra
from ..project.address import Address
from ..project.store import StoredRound
from .launch import Launch
from .torchserve.process import TorchServe

_NEEDS = {"torchserve": "ts", "fastapi": "fastapi", "ray": "ray"}
BACKENDS = tuple(_NEEDS)


class Backend(Protocol):
    def running(self, rounds: Sequence[StoredRound]) -> AbstractContextManager[Address]: ...

    def wait(self) -> None: ...


def open_backend(name: str, launch: Launch, ray_address: str | None = None) -> Backend:
    if ray_address and name != "ray":
        raise ConfigError("--ray-address needs --backend ray")
    if not find_spec(_NEEDS[name]):
        if name == "torchserve":
            raise ConfigError("TorchServe is not installed; install it, or pass --backend fastapi")
        raise MissingExtra(f"--backend {name}", name)
    if name == "fastapi":
        from .asgi.pool import FastApi

        return FastApi(launch)
    if name == "ray":
        from .ray.cluster import set_variables

        address = ray_address or os.environ.get("RAY_ADDRESS") or None
        set_variables(address)
        from .ray.deployment import RayServe

        return RayServe(launch, address)
    return TorchServe(launch)
