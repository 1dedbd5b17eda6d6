"""Runs the three ports on a thread of this process, and drains them on the way out."""

import asyncio
import gc
import logging
import secrets
import signal
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import uvicorn
from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware

from ...archive.protocol import ROUND_HEADER, TRUNCATED_HEADER, UNKNOWN_HEADER
from ...errors import ConfigError, ServerError
from ...playground.app import Playground
from ...project.address import Address
from ...project.properties import listeners
from ...project.store import Round, StoredRound
from ...service.recording import Outbox
from ...service.request_ids import REQUEST_ID_HEADER
from ...terminal import working
from ...web.bodies import BytesInFlight
from ...web.listening import listen, server_for
from ..launch import Launch, probe_all
from ..traffic.recorder import Recorder
from . import relik
from .access import Access
from .catalog import Catalog, ServedRound
from .inference import Inference
from .management import Management
from .metrics import Metrics
from .trials import Trials
from .watch import PORTS, Watch

_LOG_LINE = "%(asctime)s %(levelname)s %(message)s"


class Frontend(ABC):
    """Has the interface of `TorchServe`. A subclass says where rounds run."""

    title: ClassVar[str]

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._capacity, self._body_bytes = launch.number("job_queue_size"), launch.number("max_request_size")
        self._bytes_in_flight = max(launch.number("max_bytes_in_flight"), 2 * self._body_bytes)
        self._catalog, self._metrics = Catalog(), Metrics()
        self._address = self._new_address()
        # A browser cannot send a token with a page load, so with auth on, the path is the secret.
        path = f"/playground/{secrets.token_urlsafe(24)}/" if launch.auth else "/playground/"
        self._playground = Playground(self._address, launch.home, self._rounds, path)
        self.playground_url = self._address.url + path
        self._servers: list[uvicorn.Server] = []
        self._loaded: futures.Future[None] = futures.Future()
        self._stopping: futures.Future[None] = futures.Future()

    @abstractmethod
    def _prepare(self, stack: ExitStack) -> None:
        """Set up what `_open` needs, and leave its undoing on the stack."""

    @abstractmethod
    def _open(self, archive: Path, *, is_shadow: bool = False) -> ServedRound: ...

    @contextmanager
    def running(self, rounds: Sequence[StoredRound]) -> Iterator[Address]:
        """Enter once every round has answered; on leaving, open requests finish and no process is left."""
        self._launch.check_ports()
        with ExitStack() as stack:
            with working(f"Starting {self.title} with {', '.join(each.name for each in rounds)}"):
                sockets = [stack.enter_context(listen(*each)) for each in listeners(self._launch.properties)[:3]]
                self._launch.log.write_bytes(b"")  # and from here on appended to, as the workers do
                logging.basicConfig(filename=self._launch.log, format=_LOG_LINE, encoding="utf-8", force=True)
                recorder = stack.enter_context(Recorder(self._launch))
                outbox = stack.enter_context(closing(Outbox(recorder.socket, self._metrics.add)))
                self._trials = Trials(self._catalog, self._metrics, recorder, outbox)
                self._prepare(stack)
                for each in rounds:
                    self._catalog.add(self._open(each.archive))
                self._candidates = self._trials.resume(self._launch.home, self._open)
                relik.check_variable(self._catalog)
                watch = Watch(self.title, self._catalog, self._trials)
                log = stack.enter_context(self._launch.log.open("ab", buffering=0))
                apps = zip(self._apps(watch), PORTS, strict=True)
                self._servers = [server_for(Access(app, port, log, watch.count_refusal)) for app, port in apps]
                thread = stack.enter_context(futures.ThreadPoolExecutor(1, "front"))
                stack.callback(self._stop)
                self._finished = thread.submit(asyncio.run, self._serve(sockets))
                futures.wait([self._loaded, self._finished], return_when=futures.FIRST_COMPLETED)
                if self._finished.done():
                    self.wait()
                self._loaded.result()
                probe_all(self._address, rounds)
            gc.freeze()  # a full collection would stall every request
            yield self._address

    def wait(self) -> None:
        self._finished.result()
        raise ServerError(f"{self.title} stopped by itself; see {self._launch.log}")

    async def _serve(self, sockets: list[socket.socket]) -> None:
        """The ports open before the rounds load, so that a supervisor can tell slow from dead."""
        serving = [
            asyncio.create_task(server.serve([each])) for server, each in zip(self._servers, sockets, strict=True)
        ]
        loading = asyncio.create_task(self._load())
        try:
            await asyncio.wait([asyncio.wrap_future(self._stopping), *serving], return_when=asyncio.FIRST_COMPLETED)
            loading.cancel()
            for server in self._servers:
                server.should_exit = True
            await asyncio.gather(*serving)
            await self._trials.stop()
        finally:
            await asyncio.gather(*(each.stop() for each in (*self._catalog, *self._catalog.unlisted)))

    async def _load(self) -> None:
        try:
            starts = [each.start(each.config.workers) for each in self._catalog if each not in self._candidates]
            await asyncio.gather(*starts, *map(self._trials.load, self._candidates))
        except Exception as error:
            self._loaded.set_exception(error)
        else:
            self._loaded.set_result(None)

    def _stop(self) -> None:
        def hurry(*_: object) -> None:
            for server in self._servers:
                server.force_exit = True

        # A second Ctrl-C cuts the drain short, but must not leave workers behind.
        signal.signal(signal.SIGINT, hurry)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        self._stopping.set_result(None)

    def _apps(self, watch: Watch) -> list[FastAPI]:
        inference = Inference(self._catalog, self._trials, self._metrics, self._address.token, self._body_bytes).app()
        self._playground.add_to(inference, "/playground")
        inference.add_middleware(BytesInFlight, most=self._bytes_in_flight)
        if origins := self._launch.properties.get("cors_allowed_origin", "").replace(",", " ").split():
            inference.add_middleware(
                CORSMiddleware,
                allow_origins=origins,
                allow_methods=["GET", "POST", "PUT"],
                allow_headers=["*"],
                expose_headers=[ROUND_HEADER, TRUNCATED_HEADER, UNKNOWN_HEADER, REQUEST_ID_HEADER, "Retry-After"],
            )
        token = self._address.management_token
        management = Management(self._catalog, self._trials, self._launch.home, self._open, token).app()
        management.get("/status", response_model=None)(watch.status)
        return [inference, management, self._metrics.app(watch.families)]

    def _rounds(self) -> list[Round]:
        served = {each.record.name for each in self._catalog}
        return [each for each in self._launch.home.rounds() if each.name in served]

    def _new_address(self) -> Address:
        # The folder has no key file, so this reads the three URLs and no token.
        address = Address.of_torchserve(self._launch.properties, self._launch.directory)
        for url in (address.url, address.management_url, address.metrics_url):
            if not str(url).startswith("http://"):
                raise ConfigError(f"{self.title} cannot listen on {url}; use http://, and a gateway for TLS")
        if not self._launch.auth:
            return address
        return replace(address, token=secrets.token_urlsafe(24), management_token=secrets.token_urlsafe(24))
