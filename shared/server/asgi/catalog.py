"""The rounds that a server holds, and which of each task is the default."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from ...archive.protocol import Request, Response
from ...archive.record import Record
from ...errors import NotFound, Overloaded, ServerError
from ...fields import quoted
from ...project.store import StoredRound
from ...web.listening import DRAIN_SECONDS
from ..overrides import Overrides, changed, changes_for

START_SECONDS = 600


class ServedRound(ABC):
    """One archive behind the frontend. A host supplies the processes that run it."""

    def __init__(self, archive: Path, capacity: int, overrides: Overrides, *, is_shadow: bool) -> None:
        """A shadow has one worker, of the lowest priority, and metrics of its own."""
        self.archive, self.is_shadow = archive, is_shadow
        self.record = Record.load(archive)
        self.task, self.version = self.record.name.split("/")
        self.changes = changes_for(overrides, self.record) | ({"workers": 1} if is_shadow else {})
        self.config = changed(StoredRound.of(archive).config(), self.changes)
        self.capacity = capacity
        self.open = 0

    @abstractmethod
    async def _start(self, workers: int) -> None: ...

    @abstractmethod
    async def stop(self) -> None:
        """Leave no process and no file behind, however far `start` came."""

    @abstractmethod
    async def workers(self) -> list[tuple[bool, int | None]]:
        """Whether each is ready, and the id of its process if it is on this machine."""

    @abstractmethod
    async def _answer(self, request: Request) -> Response:
        """Cancelling this stops the work."""

    async def processes(self) -> list[tuple[bool, int | None]]:
        """As `workers`, for a host on which it takes longer to learn the ids."""
        return await self.workers()

    async def start(self, workers: int) -> None:
        """Return once the round can answer, or raise a ServerError with the true cause."""
        try:
            await asyncio.wait_for(self._start(workers), START_SECONDS)
        except TimeoutError:
            raise ServerError(f"{self.record.name} was not ready after {START_SECONDS} seconds") from None

    async def answer(self, request: Request) -> Response:
        if self.open >= self.capacity:
            raise Overloaded(f"the queue of {self.record.name} is full; try again shortly")
        self.open += 1
        try:
            return await self._answer(request)
        finally:
            self.open -= 1

    async def drain(self, seconds: float = DRAIN_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        await asyncio.sleep(0)  # a request that has just chosen this round is not counted yet
        while self.open and time.monotonic() < deadline:
            await asyncio.sleep(0.05)


class Opener(Protocol):
    def __call__(self, archive: Path, *, is_shadow: bool = False) -> ServedRound: ...


class Catalog:
    """Only the event loop changes it. Other threads may iterate, which works on copies."""

    def __init__(self) -> None:
        self._rounds: dict[str, dict[str, ServedRound]] = {}
        self._defaults: dict[str, ServedRound] = {}
        self.unlisted: set[ServedRound] = set()
        """Shadows, stand-ins, and the builds that those replaced until they have stopped. No request finds them."""

    def __iter__(self) -> Iterator[ServedRound]:
        return iter([served for task in list(self._rounds) for served in self.versions(task)])

    def add(self, served: ServedRound) -> None:
        """As on TorchServe, the first round of a task is its default."""
        self._rounds.setdefault(served.task, {})[served.version] = served
        self._defaults.setdefault(served.task, served)

    def put_in_place(self, stand_in: ServedRound) -> ServedRound | None:
        """List it, and return the build of its round that it replaces."""
        old = self._rounds.get(stand_in.task, {}).get(stand_in.version)
        self.unlisted = self.unlisted - {stand_in} | ({old} if old else set())
        self.add(stand_in)
        if self._defaults[stand_in.task] is old:
            self.make_default(stand_in)
        return old

    def remove(self, served: ServedRound) -> None:
        del self._rounds[served.task][served.version]
        if not self._rounds[served.task]:
            del self._rounds[served.task], self._defaults[served.task]

    def make_default(self, served: ServedRound) -> None:
        self._defaults[served.task] = served

    def defaults(self) -> list[ServedRound]:
        return list(self._defaults.values())

    def versions(self, task: str) -> list[ServedRound]:
        return list(self._rounds.get(task, {}).values())

    def find(self, task: str, version: str | None = None) -> ServedRound:
        served = self._rounds.get(task, {}).get(version) if version else self._defaults.get(task)
        if served is None:
            name = f"{task}/{version}" if version else task
            present = ", ".join(each.record.name for each in self) or "no round"
            raise NotFound(f"{quoted(name)} is not served; this server has {present}")
        return served
