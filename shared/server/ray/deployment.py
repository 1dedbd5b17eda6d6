"""Each round as a Ray Serve deployment. Ray batches, routes, scales and replaces the replicas."""

import asyncio
import logging
import os
import re
import socket
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray import serve
from ray.exceptions import RayError, RayTaskError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle
from ray.serve.schema import ApplicationStatus, ApplicationStatusOverview

from ...archive.protocol import Request, Response
from ...archive.unpacking import scratch_directory
from ...errors import ConfigError, Overloaded, ServerError
from ...keys import Key, Keyring, kind_for
from ...models.cpus import threads_per_worker
from ...project.properties import listeners
from ...service.service import PRELOAD, as_request_error
from ...terminal import say
from ...web.listening import DRAIN_SECONDS
from ..asgi.catalog import ServedRound
from ..asgi.frontend import Frontend
from ..asgi.metrics import Metrics
from ..asgi.worker import BATCH_SIZE, Sample
from ..launch import Launch
from ..overrides import Overrides
from . import cluster as ray_cluster
from .cluster import Scale
from .replica import Replica, ReplicaConfig

_PIECE_BYTES = 64 * 2**20
_TRIES = 3
_DETAILS_SECONDS = 5
_OPEN_REQUESTS_PER_REPLICA = 4
"""Above this on average, Ray adds replicas. On a CPU, a longer queue adds delay and little throughput."""

T = TypeVar("T")

logger = logging.getLogger("roundserve")


@dataclass(frozen=True)
class _Cluster:
    prefix: str
    """Of application names. Two servers may share a cluster, and one replaces what it left when it was killed."""
    scale: Scale
    scratch: Path | None
    """Set for a private cluster, whose replicas share this machine."""
    control: Executor
    """One thread for Ray's blocking calls, which keeps a delete behind its deploy."""
    response_timeout: int
    names: set[str] = field(default_factory=set)
    """Of every application that this server has had. Two builds of a round run side by side for a while."""


class RayServe(Frontend):
    title = "Ray Serve"

    def __init__(self, launch: Launch, address: str | None) -> None:
        super().__init__(launch)
        self._ray_address, self._scale = address, Scale.from_environment()
        if address:
            ray_cluster.check_address(address)

    def _prepare(self, stack: ExitStack) -> None:
        scratch = Path(stack.enter_context(scratch_directory()))
        stack.enter_context(ray_cluster.connected(self._ray_address, scratch))
        if not self._ray_address and self._scale.gpus > ray.cluster_resources().get("GPU", 0):
            raise ConfigError(f"NUM_GPUS is {self._scale.gpus:g}, more than Ray finds on this machine; lower it")
        prefix = f"roundserve-{socket.gethostname()}-{listeners(self._launch.properties)[0][1]}"
        control = stack.enter_context(ThreadPoolExecutor(1, "ray"))
        timeout = self._launch.number("default_response_timeout")
        self._cluster = _Cluster(prefix, self._scale, None if self._ray_address else scratch, control, timeout)

    def _open(self, archive: Path, *, is_shadow: bool = False) -> ServedRound:
        overrides = self._launch.overrides
        return _Deployment(archive, self._capacity, overrides, self._metrics, self._cluster, is_shadow=is_shadow)


class _Deployment(ServedRound):
    """It has an application to itself, so that adding or removing a round touches no other."""

    def __init__(
        self,
        archive: Path,
        capacity: int,
        overrides: Overrides,
        metrics: Metrics,
        cluster: _Cluster,
        *,
        is_shadow: bool,
    ) -> None:
        super().__init__(archive, capacity, overrides, is_shadow=is_shadow)
        self._metrics, self._cluster = metrics, cluster
        self._round = f"{cluster.prefix}-{self.task}-{self.version}"
        self._name = f"{self._round}.{len(cluster.names)}" if self._round in cluster.names else self._round
        cluster.names.add(self._name)
        self._keyring = Keyring(self.task, self.record.round_id, kind_for(self.record.interface.signature))
        self._handle: DeploymentHandle[Any] | None = None

    async def _start(self, workers: int) -> None:
        handle = await self._control(partial(self._deploy, workers))
        told = ""
        while (status := await self._status()) and status.status != ApplicationStatus.RUNNING:
            message = "".join(each.message for each in status.deployments.values()) or status.message
            if status.status == ApplicationStatus.DEPLOY_FAILED:
                causes = re.findall(r"ServerError: (.*)", message)
                raise ServerError(f"{self.record.name} did not load: {causes[-1] if causes else message}")
            if "to be scheduled" in message and not told:
                say(told := f"{self.record.name} waits for a node with room: {message}")
            await asyncio.sleep(0.25)
        self._handle = handle

    async def stop(self) -> None:
        with suppress(RayError, RayServeException, TimeoutError):  # the cluster may have gone first
            async with asyncio.timeout(DRAIN_SECONDS):
                await self._control(partial(serve.delete, self._name, _blocking=False))
                while await self._status():
                    await asyncio.sleep(0.1)

    async def workers(self) -> list[tuple[bool, int | None]]:
        status = await self._status() if self._handle else None
        counts = [each.replica_states for each in status.deployments.values()] if status else []
        return [(state == "RUNNING", None) for each in counts for state, count in each.items() for _ in range(count)]

    async def processes(self) -> list[tuple[bool, int | None]]:
        """Only Ray's dashboard tells them in public, and a private cluster has none."""
        with suppress(RayError, RayServeException, TimeoutError):  # a scrape must not hang on a cluster that has gone
            async with asyncio.timeout(_DETAILS_SECONDS):
                details = await self._control(_details)
            here = ray.get_runtime_context().get_node_id()
            deployments = details["applications"].get(self._name, {}).get("deployments", {}).values()
            replicas = [replica for each in deployments for replica in each["replicas"]]
            return [
                (each["state"] == "RUNNING", each.get("pid") if each.get("node_id") == here else None)
                for each in replicas
            ]
        return []

    async def _answer(self, request: Request) -> Response:
        if self._handle is None:
            raise Overloaded(f"{self.record.name} is starting; try again shortly")
        for _ in range(_TRIES):  # a request changes nothing, so another replica may take it over
            try:
                pending: Any = self._handle.remote(request, self._key())
                answer: tuple[Response, list[Sample]] = await pending
            except asyncio.CancelledError:
                pending.cancel()
                raise
            except (RayTaskError, ConfigError) as error:
                raise as_request_error(error) from None
            except (RayError, RayServeException) as error:
                logger.warning("A replica of %s gave no answer: %s", self.record.name, type(error).__name__)
                continue
            response, samples = answer
            self._metrics.record(samples, of_shadow=self.is_shadow)
            return response
        raise Overloaded(f"no replica of {self.record.name} answered; try again shortly")

    def _key(self) -> Key | None:
        """A round that signs only when asked can do without."""
        try:
            return self._keyring.signing_key()
        except ConfigError:
            if self.record.interface.signs:
                raise
            return None

    async def _control(self, call: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._cluster.control.submit(call))

    async def _status(self) -> ApplicationStatusOverview | None:
        return (await self._control(serve.status)).applications.get(self._name)

    def _deploy(self, workers: int) -> DeploymentHandle[Any]:
        for name in serve.status().applications.keys() - self._cluster.names:
            if name.rpartition(".")[0] == self._round:  # left by a server that was killed after a reload
                serve.delete(name, _blocking=False)
        scale, scratch, limits = self._cluster.scale, self._cluster.scratch, self.config.limits
        least, most = (1, 1) if self.is_shadow else scale.replicas(workers)
        # On another node, a round would not see this shell's variables.
        names = os.environ.keys() & {"TORCH_NUM_THREADS", PRELOAD, *self.record.interface.variables}
        variables = {name: os.environ[name] for name in names}
        if scratch:  # rounds share the CPUs, as on the other hosts; on a cluster, Ray sets the threads from NUM_CPUS
            variables |= {"TORCH_NUM_THREADS": str(threads_per_worker(most)), "TMPDIR": str(scratch)}
        with self.archive.open("rb") as file:
            pieces = [ray.put(piece) for piece in iter(partial(file.read, _PIECE_BYTES), b"")]
        device = "cuda" if scale.gpus else "cpu"
        config = ReplicaConfig(
            self.archive,
            pieces,
            ray.put(self._key()),
            device,
            variables,
            self.changes,
            private=bool(scratch),
            is_shadow=self.is_shadow,
            response_timeout=self._cluster.response_timeout,
        )
        deployment = serve.deployment(
            Replica,
            name=f"{self.task}-{self.version}",
            ray_actor_options={"num_cpus": 0 if scratch else scale.cpus, "num_gpus": scale.gpus},
            autoscaling_config={
                "min_replicas": least,
                "max_replicas": most,
                "target_ongoing_requests": _OPEN_REQUESTS_PER_REPLICA,
                "upscale_delay_s": 5,
            },
            # Slow requests hold their places while they wait, and must leave some for quick ones.
            max_ongoing_requests=limits.queued_insights + limits.queued_bulk + BATCH_SIZE,
            max_constructor_retry_count=3,
            health_check_period_s=2,  # three that fail replace a replica
            health_check_timeout_s=15,
            graceful_shutdown_wait_loop_s=0.1,
            logging_config={"enable_access_log": False},
        )
        target = serve.RunTarget(deployment.bind(config), name=self._name, route_prefix=None)
        return serve.run_many([target], wait_for_applications_running=False)[0]


def _details() -> dict[str, Any]:
    client: Any = serve.context._get_global_client()
    return dict(client.get_serve_details())
