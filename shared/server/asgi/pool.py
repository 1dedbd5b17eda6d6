"""A round in local processes, each started again if it dies or is stuck."""

import asyncio
import itertools
import json
import logging
import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from ...archive.protocol import Request, Response
from ...archive.record import Record
from ...archive.unpacking import scratch_directory
from ...errors import Overloaded, ServerError
from ..launch import Launch
from . import worker
from .catalog import START_SECONDS, ServedRound
from .frontend import Frontend
from .metrics import Metrics
from .watchdog import Watchdog

_LONGEST_PAUSE_SECONDS = 30

logger = logging.getLogger("roundserve")


class FastApi(Frontend):
    title = "FastAPI"

    def _prepare(self, stack: ExitStack) -> None:
        self._held = Path(stack.enter_context(scratch_directory(self._launch.directory)))

    def _open(self, archive: Path, *, is_shadow: bool = False) -> ServedRound:
        return Pool(archive, self._capacity, self._metrics, self._held, self._launch, is_shadow=is_shadow)


class _Link:
    """The frontend's end of one worker's socket."""

    def __init__(self, pid: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, timeout: int) -> None:
        self.pid, self.heard = pid, 0
        self.open: dict[int, asyncio.Future[Response]] = {}
        self._reader, self._writer = reader, writer
        self._keys = itertools.count()
        self.watchdog = Watchdog(self, timeout)

    def ping(self) -> None:
        self._writer.write(worker.frame((worker.PING, None)))

    def oldest(self) -> int | None:
        return next(iter(self.open), None)

    async def ask(self, request: Request) -> Response:
        key = next(self._keys)
        self.open[key] = asyncio.get_running_loop().create_future()
        self._writer.write(worker.frame((key, request)))
        try:
            return await self.open[key]
        except asyncio.CancelledError:
            self._writer.write(worker.frame((key, None)))
            raise
        finally:
            del self.open[key]

    async def receive(self) -> Any:
        (size,) = worker.LENGTH.unpack(await self._reader.readexactly(worker.LENGTH.size))
        self.heard += 1
        return pickle.loads(await self._reader.readexactly(size))

    def close(self) -> None:
        self._writer.transport.abort()  # a worker that is stuck would never read what is left to write
        # They are not tried again: one of them may be what killed the worker.
        for future in self.open.values():
            if not future.done():
                future.set_exception(Overloaded("the worker stopped before it answered; try again shortly"))


class Pool(ServedRound):
    def __init__(
        self, archive: Path, capacity: int, metrics: Metrics, held: Path, launch: Launch, *, is_shadow: bool = False
    ) -> None:
        # A worker that starts again must load the same model, even if its file was written over meanwhile.
        self._folder = Path(tempfile.mkdtemp(dir=held))
        Record.load(archive)  # so that an error names the user's file
        super().__init__(Path(shutil.copy(archive, self._folder)), capacity, launch.overrides, is_shadow=is_shadow)
        self._original, self._metrics, self._log = archive, metrics, launch.log
        self._timeout = launch.number("default_response_timeout")
        self._links: dict[int, _Link] = {}
        self._keepers: list[asyncio.Task[None]] = []

    async def _start(self, workers: int) -> None:
        loaded = [asyncio.get_running_loop().create_future() for _ in range(workers)]
        self._keepers = [asyncio.create_task(self._keep(slot, each)) for slot, each in enumerate(loaded)]
        await asyncio.gather(*loaded)

    async def stop(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    async def workers(self) -> list[tuple[bool, int | None]]:
        links = map(self._links.get, range(len(self._keepers)))
        return [(bool(link and link.watchdog.is_responsive), link.pid if link else None) for link in links]

    async def _answer(self, request: Request) -> Response:
        if not self._links:
            raise Overloaded(f"{self.record.name} is starting; try again shortly")
        if not (links := [each for each in self._links.values() if each.watchdog.is_responsive]):
            raise Overloaded(f"no worker of {self.record.name} responds; try again shortly")
        return await min(links, key=lambda link: len(link.open)).ask(request)

    async def _keep(self, slot: int, loaded: asyncio.Future[None]) -> None:
        """Keep one worker alive. Only a failure of its first load is final."""
        pause = 0.0
        while True:
            cause = "its process died"
            try:
                async with self._process() as link:
                    if refusal := await asyncio.wait_for(link.receive(), START_SECONDS):
                        raise ServerError(refusal.replace(str(self.archive), str(self._original)))  # the one to mend
                    self._links[slot], pause = link, 0
                    with suppress(asyncio.InvalidStateError):
                        loaded.set_result(None)
                    await self._watch(link)
            except (EOFError, ConnectionError):
                pass
            except TimeoutError:
                cause = f"it was not ready after {START_SECONDS} seconds"
            except (OSError, ServerError) as error:
                cause = str(error)
            finally:
                self._links.pop(slot, None)
            if not loaded.done():
                message = f"{self.record.name} did not load: {cause.rstrip('.')}. The whole log is {self._log}"
                return loaded.set_exception(ServerError(message))
            logger.error("A worker of %s is down (%s); starting it again in %g s", self.record.name, cause, pause)
            await asyncio.sleep(pause)
            pause = min(2 * pause or 1, _LONGEST_PAUSE_SECONDS)

    async def _watch(self, link: _Link) -> None:
        """Relay its replies, until it dies or is stuck. Either raises."""
        relay, watchdog = asyncio.create_task(self._relay(link)), asyncio.create_task(link.watchdog.until_stuck())
        try:
            await asyncio.wait((relay, watchdog), return_when=asyncio.FIRST_COMPLETED)
            if not relay.done():
                raise ServerError(watchdog.result())
            relay.result()
        finally:
            relay.cancel()
            watchdog.cancel()

    async def _relay(self, link: _Link) -> None:
        while True:
            key, response, samples = await link.receive()
            self._metrics.record(samples, of_shadow=self.is_shadow)
            if (future := link.open.get(key)) and not future.done():
                future.set_result(response)

    @asynccontextmanager
    async def _process(self) -> AsyncIterator[_Link]:
        with ExitStack() as stack:
            # A killed worker cannot clear what it unpacked.
            scratch = stack.enter_context(scratch_directory())
            ours, theirs = map(stack.enter_context, socket.socketpair())
            arguments = [self.archive, len(self._keepers), theirs.fileno(), json.dumps(self.changes)]
            arguments += [worker.SHADOW] * self.is_shadow
            with theirs, self._log.open("ab") as log:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", worker.__name__, *map(str, arguments)],
                    env={**os.environ, "TMPDIR": scratch, "PYTHONPATH": os.pathsep.join(sys.path)},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C is for the frontend, which drains first
                )
            stack.callback(process.wait)
            stack.callback(process.kill)
            link = _Link(process.pid, *await asyncio.open_connection(sock=ours), self._timeout)
            stack.callback(link.close)
            yield link
