"""What a running server has loaded, in one shape for every backend."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psutil

from .. import schema
from ..project.address import Address
from ..project.trials import Trial
from .torchserve.rounds import STAND_IN, running_record

STATUS_FORMAT = 1


@dataclass(frozen=True)
class Worker:
    ready: bool
    pid: int | None = None
    memory_bytes: int | None = None
    """Resident. None for a process of another machine."""


@dataclass(frozen=True, kw_only=True)
class Loaded:
    round: str
    digest: str | None
    role: str
    """default, loaded (for requests that name it), share, shadow, or standby (a build on its way in or out)."""
    workers: list[Worker]
    queued: int | None
    """Requests that wait or run. TorchServe tells only of those that no worker has yet."""
    queue_size: int | None


@dataclass(frozen=True, kw_only=True)
class Status:
    format: int = STATUS_FORMAT
    backend: str
    rounds: list[Loaded]
    trials: list[Trial] = field(default_factory=list)
    memory_bytes: int | None = None
    """Of the process in front of the workers."""
    refused_tokens: int | None = None


def memory_of(pid: int | None) -> int | None:
    with suppress(psutil.Error):
        return int(psutil.Process(pid).memory_info().rss) if pid else None
    return None


def status_of(server: Address) -> Status:
    if told := server.described("status"):
        return schema.read_stored(Status, told, STATUS_FORMAT)
    rounds = [
        _on_torchserve(server, each, is_default=version == default)
        for task, default in ((task, server.default(task)) for task in server.tasks())
        for version, each in server.loaded(task).items()
    ]
    jvm = None
    for pid in (worker.pid for each in rounds for worker in each.workers if worker.memory_bytes):
        with suppress(psutil.Error):
            jvm = psutil.Process(pid).ppid()
    return Status(backend="TorchServe", rounds=rounds, memory_bytes=memory_of(jvm))


def _on_torchserve(server: Address, description: dict[str, Any], *, is_default: bool) -> Loaded:
    """Its digests and memory are read from its processes, so only on its own machine."""
    version, queue = description["modelVersion"], description.get("jobQueueStatus") or {}
    record = running_record(description) if server.store else None
    return Loaded(
        round=f"{description['modelName']}/{version}",
        digest=record.digest if record else None,
        role="default" if is_default else "standby" if version.endswith(STAND_IN) else "loaded",
        workers=[
            Worker(each["status"] == "READY", each.get("pid"), memory_of(each.get("pid")) if server.store else None)
            for each in description.get("workers", [])
        ],
        queued=queue.get("pendingRequests"),
        queue_size=sum(queue.values()) or None,
    )
