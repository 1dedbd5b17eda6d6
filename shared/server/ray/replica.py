"""One archive in a Ray Serve replica, on a node that may share no disk with the frontend."""

import asyncio
import os
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import ray
from ray import serve

from ...archive.protocol import Pending, Request, Response
from ...archive.unpacking import scratch_directory
from ...errors import ServerError
from ...keys import KINDS, Key, key_files
from ...local.service import open_service
from ..asgi.watchdog import Watchdog
from ..asgi.worker import BATCH_SIZE, Sample, Samples, cause_of, portable
from ..overrides import Changes, apply
from ..traffic.priority import give_way, shadow_variables
from .progress import Progress

NODE_HEADER = "Roundserve-Node"
_KEY_VARIABLES = tuple(kind.variable for kind in KINDS)


@dataclass(frozen=True)
class ReplicaConfig:
    """What a replica starts from. Ray stores this with the deployment, so it only refers to the key."""

    archive: Path
    """Where the frontend has it. That is the file to name in an error."""
    pieces: list["ray.ObjectRef[bytes]"]
    key: "ray.ObjectRef[Key | None]"
    device: str
    variables: dict[str, str]
    changes: Changes
    private: bool
    """The cluster is this one machine, and nothing outside it may connect."""
    is_shadow: bool
    response_timeout: int


class Replica:
    def __init__(self, config: ReplicaConfig) -> None:
        if config.private:
            _listen_on_loopback()
        os.environ.update(config.variables)
        if config.is_shadow:
            os.environ.update(shadow_variables())
        for name in [name for name in os.environ if name.startswith(_KEY_VARIABLES)]:
            del os.environ[name]  # the node's own would sign differently from its neighbours
        tempfile.tempdir = os.environ.get("TMPDIR")
        self._scratch = scratch_directory()
        tempfile.tempdir = self._scratch.name  # so that `__del__` also clears what the archive unpacks
        os.environ.update(dict.fromkeys(key_files(), str(Path(self._scratch.name, "no-keys.json"))))  # nor its files
        _sign_with(ray.get(config.key))
        self._samples, self._progress = Samples(), Progress()
        self._watchdog = Watchdog(self._progress, config.response_timeout)
        self._stuck: asyncio.Task[str] | None = None
        self._node = ray.get_runtime_context().get_node_id()[:8]
        archive = Path(self._scratch.name, config.archive.name)
        try:
            with archive.open("wb") as file:
                file.writelines(ray.get(piece) for piece in config.pieces)
            amend = partial(apply, config.changes)
            self._service = open_service(archive, amend=amend, device=config.device, sink=self._samples.add)
        except Exception as error:
            self._scratch.cleanup()
            raise ServerError(cause_of(error).replace(str(archive), str(config.archive))) from error
        archive.unlink()
        if config.is_shadow:
            give_way()

    def __del__(self) -> None:
        """Ray calls this, then kills the process, so no exit hook runs."""
        self._scratch.cleanup()

    async def check_health(self) -> None:
        """Ray calls this, and replaces a replica in which it keeps raising."""
        self._stuck = self._stuck or asyncio.create_task(self._watchdog.until_stuck())
        if self._stuck.done():
            raise ServerError(f"the replica is stuck: {self._stuck.result()}")

    async def __call__(self, request: Request, key: Key | None) -> tuple[Response, list[Sample]]:
        """The key comes with each request, so that a rotation reaches every node at once."""
        _sign_with(key)
        submitted = asyncio.ensure_future(self._submit(request))
        try:
            with self._progress.request():
                waiting = await asyncio.shield(submitted)
                response = portable(await asyncio.wrap_future(waiting.future))
        except asyncio.CancelledError:
            submitted.add_done_callback(lambda done: done.result().cancel())
            raise
        response.headers[NODE_HEADER] = self._node
        return response, self._samples.take()

    # With no wait, a batch is whatever arrived during the one before.
    @serve.batch(max_batch_size=BATCH_SIZE, batch_wait_timeout_s=0)
    async def _submit(self, requests: list[Request]) -> list[Pending]:
        with self._progress.batch():
            return list(await asyncio.to_thread(self._service.submit, requests))


def _listen_on_loopback() -> None:
    """Once a replica has loaded, Ray opens a port for it on every interface, and has no setting for that."""
    names = vars(sys.modules["ray.serve._private.replica"])
    if add_port := names.get("add_port_to_grpc_server"):
        names["add_port_to_grpc_server"] = lambda server, address: add_port(
            server, address.replace("[::]", "127.0.0.1")
        )


def _sign_with(key: Key | None) -> None:
    if key is None:
        for name in _KEY_VARIABLES:
            os.environ.pop(name, None)
    elif os.environ.get(key.variable) != key.secret:
        os.environ[key.variable] = key.secret
