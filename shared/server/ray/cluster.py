"""Joining a Ray cluster, or starting a private one that neither calls out nor listens beyond loopback."""

import logging
import math
import os
import secrets
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from ...errors import ConfigError, ServerError
from ...schema import whole_number


@dataclass(frozen=True)
class Scale:
    """From the environment, under the names that ReLiK gives all but NUM_CPUS."""

    least: int | None
    most: int | None
    cpus: float
    gpus: float

    @classmethod
    def from_environment(cls) -> Self:
        least, most = _count("MIN_REPLICAS"), _count("MAX_REPLICAS")
        if least and most and least > most:
            raise ConfigError(f"MIN_REPLICAS ({least}) is above MAX_REPLICAS ({most}); lower it")
        return cls(least, most, _amount("NUM_CPUS", 1), _amount("NUM_GPUS", 0))

    def replicas(self, workers: int) -> tuple[int, int]:
        """The fewest and the most, for a round that asks for `workers`."""
        least = self.least or min(workers, self.most or workers)
        return least, self.most or least


def _count(name: str) -> int | None:
    return whole_number(value, name) if (value := os.environ.get(name, "").strip()) else None


def _amount(name: str, default: float) -> float:
    value = os.environ.get(name, "").strip()
    try:
        amount = float(value or default)
    except ValueError:
        amount = math.nan
    if not (0 <= amount <= 1 or (amount > 1 and amount.is_integer())):
        raise ConfigError(f"{name} must be a whole number, or a share from 0 to 1, not {value!r}")
    return amount


def set_variables(address: str | None) -> None:
    """Ray reads these when it is first imported."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        # Despite its name, this makes Ray use loopback on any system, and not search for an outside address.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # At Ray's default of 15, any other busy program on this machine would starve the replicas.
        os.environ.setdefault("RAY_worker_niceness", "0")
        # Whoever reaches a Ray port can run code, and that includes this machine's other users.
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))


def check_address(address: str) -> None:
    """Ray itself would retry a wrong address for many minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise ConfigError(f"the Ray address must be HOST:PORT of the head node, or auto, not {address!r}")
    try:
        socket.create_connection((host, port), timeout=10).close()
    except OSError as error:
        raise ServerError(f"no Ray cluster answers at {address} ({error}); start one with `ray start --head`") from None


@contextmanager
def connected(address: str | None, scratch: Path) -> Iterator[None]:
    import ray
    from ray import serve

    for name in ("ray", "ray.serve"):  # to the server's log, not the terminal
        logging.getLogger(name).handlers.clear()
        logging.getLogger(name).propagate = True
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        try:
            if address:
                ray.init(address, configure_logging=False, log_to_driver=False)
            else:
                with _private_home(scratch):
                    ray.init("local", num_cpus=0, include_dashboard=False, configure_logging=False, log_to_driver=False)
        except (OSError, RuntimeError, ValueError) as error:
            raise ServerError(f"Ray did not start: {error}\nRun this command on a node of the cluster.") from None
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler would exit with no drain
        serve.start(proxy_location="Disabled")  # Ray's proxy would answer without a token
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private_home(home: Path) -> Iterator[None]:
    """Even with reporting off, a head node asks cloud metadata addresses where it runs, unless this file exists."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    before = dict(os.environ)
    os.environ.update(HOME=str(home), PYTHONPATH=os.pathsep.join(sys.path))  # some packages may lie in the true home
    try:
        yield
    finally:
        for name in ("HOME", "PYTHONPATH"):
            del os.environ[name]
        os.environ.update(before)
