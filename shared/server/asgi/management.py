"""The part of TorchServe's management API that `promote` uses, with TorchServe's replies, and what that API lacks."""

import asyncio
import json
import os
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response

from ...archive import protocol
from ...archive.record import Record
from ...errors import (
    ArchiveError,
    BadRequest,
    ConfigError,
    Conflict,
    Forbidden,
    InternalError,
    MissingExtra,
    NotFound,
    Overloaded,
    RoundserveError,
)
from ...examples import require_extra
from ...fields import quoted
from ...project import history
from ...project.contract import Contract, has_width
from ...project.store import Home, Store, make_current
from ...project.tokens import Gate
from ...project.trials import LONGEST_RETENTION, RETENTION, Trial, end_trial, save_trial
from ...service.recording import probe_body
from ...web.app import check_token, new_app, refuse
from ...web.bodies import read_body
from ..launch import check_answer
from ..overrides import build_id
from .catalog import Catalog, Opener, ServedRound
from .trials import Trials

_EVENT_BYTES = 2**24
_REPLACED_BUILD_SECONDS = 300
"""How long the open requests of a replaced build may take."""


class Management:
    def __init__(self, catalog: Catalog, trials: Trials, home: Home, open_round: Opener, token: str | None) -> None:
        self._trials = trials
        self._catalog, self._home, self._store, self._open_round = catalog, home, home.archives, open_round
        self._gate = Gate(token, manages=True)
        self._stand_in: ServedRound | None = None
        self._standing_in = asyncio.Lock()
        self._changing: set[str] = set()

    def app(self) -> FastAPI:
        app = new_app(dependencies=[Depends(self._admit)])
        for kind in (ConfigError, MissingExtra):
            app.add_exception_handler(kind, _refuse_for_the_store)
        app.get("/models/{task}")(self.describe)
        app.get("/models/{task}/{version}")(self.describe)
        app.post("/models")(self.register)
        app.put("/models/{task}/{version}/set-default")(self.set_default)
        app.delete("/models/{task}/{version}")(self.unregister)
        app.post("/stand-in")(self.load_stand_in)
        app.put("/stand-in/{task}/{version}")(self.put_in_place)
        app.delete("/stand-in")(self.drop_stand_in)
        app.get("/store")(self.describe_store)
        app.put("/store/{task}/{version}")(self.record_current)
        app.get("/trials")(self.describe_trials)
        app.put("/trials/{task}")(self.begin_trial)
        app.delete("/trials/{task}")(self.end_trial)
        app.post("/trials/{task}/record")(self.record_trial)
        app.get("/contracts/{task}/{version}")(self.describe_contract)
        app.get("/history")(self.describe_history)
        app.post("/history")(self.add_to_history)
        return app

    async def describe(self, task: str, version: str | None = None) -> list[dict[str, Any]]:
        found = self._catalog.find(task, None if version == "all" else version)
        return [await _description(each) for each in (self._catalog.versions(task) if version == "all" else [found])]

    async def register(self, url: str, initial_workers: Annotated[int, Query(ge=0, le=1024)] = 0) -> dict[str, str]:
        """Always synchronous. The round takes no request, and does not count for readiness, until it has loaded."""
        archive = next((path for path in self._store.glob("*.mar") if path.name == url), None)
        if archive is None:
            raise NotFound(f"the store has no archive {quoted(url)}; give the name of a file in {self._store}")
        try:
            name = Record.load(archive).name
        except ArchiveError as error:
            raise BadRequest(str(error)) from None
        task, version = name.split("/")
        if any(each.version == version for each in self._catalog.versions(task)):
            raise Conflict(f"Model version {version} is already registered for model {task}")
        with self._held(name):
            self._catalog.add(served := await self._load(archive, initial_workers))
        workers = initial_workers or served.config.workers
        return {"status": f'Model "{task}" Version: {version} registered with {workers} initial workers'}

    async def set_default(self, task: str, version: str) -> dict[str, str]:
        self._catalog.make_default(self._catalog.find(task, version))
        await self._trials.end(task)
        return {"status": f'Default version successfully updated for model "{task}" to "{version}"'}

    async def unregister(self, task: str, version: str) -> dict[str, str]:
        served = self._catalog.find(task, version)
        if served is self._catalog.find(task) and len(self._catalog.versions(task)) > 1:
            raise Forbidden(f"Cannot remove default version for model {task}; make another the default first")
        self._catalog.remove(served)
        with self._held(served.record.name):
            try:
                await self._trials.end_without(served)
                await served.drain()
            finally:
                await served.stop()
        return {"status": f'Model "{task}" unregistered'}

    async def load_stand_in(self, url: str, shadow: bool = False) -> dict[str, str]:
        """Load an archive, which may lie in a folder of the store, and have an answer from it. It takes no request."""
        archive = self._store / url
        is_within = url.isprintable() and not url.startswith("/") and ".." not in archive.parts
        if not (is_within and url.endswith(".mar") and os.access(archive, os.R_OK)):
            raise NotFound(f"the store has no archive {quoted(url)}; give a path within {self._store}")
        if shadow:
            require_extra("Storing traffic")
        async with self._standing_in:
            await self._drop()
            self._stand_in = served = await self._load(archive, probe=True, is_shadow=shadow)
            self._catalog.unlisted.add(served)
        return {"status": f"{served.record.name} stands by", "digest": served.record.digest}

    async def put_in_place(self, task: str, version: str) -> dict[str, str]:
        """The stand-in becomes the task's default. The build that it replaces finishes its requests, and stops."""
        async with self._standing_in:
            with self._held(name := f"{task}/{version}"):
                served = self._take_stand_in(name, is_shadow=False)
                old = self._catalog.put_in_place(served)
                self._catalog.make_default(served)
            await self._trials.end(task)
            await self._retire(old)
        return {"status": f"{name} is the default"}

    async def describe_trials(self) -> list[dict[str, Any]]:
        return [asdict(each) for each in self._trials]

    async def begin_trial(
        self,
        task: str,
        version: str,
        share: Annotated[float | None, Query(gt=0, le=1)] = None,
        retention: Annotated[int, Query(ge=1, le=LONGEST_RETENTION)] = RETENTION,
    ) -> dict[str, str]:
        """In place of the task's last trial. Without a share, the stand-in becomes the task's shadow."""
        async with self._standing_in:
            name, baseline, old = f"{task}/{version}", self._catalog.find(task), None
            if baseline.version == version:
                raise Conflict(f"{name} is the default already")
            with self._held(name):
                if share is None:
                    candidate = self._take_stand_in(name, is_shadow=True)
                elif self._stand_in:
                    old = self._catalog.put_in_place(candidate := self._take_stand_in(name, is_shadow=False))
                else:
                    candidate = self._catalog.find(task, version)
            trial = Trial(task, baseline.version, version, candidate.record.digest, share, retention)
            await self._trials.begin(trial, candidate)
            await self._retire(old)
        return {"status": str(trial)}

    async def end_trial(self, task: str) -> dict[str, str]:
        await self._trials.end(task)
        return {"status": f"{task} has no trial"}

    def record_trial(self, task: str) -> dict[str, str]:
        """Whether there is one or not."""
        if trial := next((each for each in self._trials if each.task == task), None):
            save_trial(self._store, trial)
        else:
            end_trial(self._store, task)
        return {"status": f"The next start keeps {task} as it is now"}

    async def drop_stand_in(self) -> dict[str, str]:
        async with self._standing_in:
            await self._drop()
        return {"status": "No stand-in is loaded"}

    def describe_store(self) -> list[dict[str, Any]]:
        return Store(self._store).describe()

    def record_current(self, task: str, version: str) -> dict[str, str]:
        make_current(self._home, f"{task}/{version}")
        return {"status": f"{task}/{version} is current from the next start"}

    async def describe_contract(self, task: str, version: str, stand_in: bool = False) -> dict[str, Any]:
        """With `stand_in`, of the build that stands by for the round, if one does."""
        served = self._stand_in
        if not (stand_in and served and served.record.name == f"{task}/{version}"):
            served = self._catalog.find(task, version)
        reply = None
        if has_width(served.record):
            with suppress(Overloaded):  # a round whose workers are down must still be replaceable
                reply = (await served.answer(protocol.Request(probe_body(served.record)))).body
        return asdict(Contract.of(served.record, reply))

    def describe_history(self) -> list[dict[str, Any]]:
        return [asdict(each) for each in history.events_of(self._home)]

    async def add_to_history(self, request: Request) -> dict[str, str]:
        """A line from a command on another machine. The server adds the name of the token that it came with."""
        try:
            line = history.read_line(json.loads(await read_body(request, _EVENT_BYTES)))
        except (ValueError, RecursionError, ConfigError) as error:
            raise BadRequest(f"the body is not a line of the history: {error}") from None
        if isinstance(line, history.Event):
            line = replace(line, token=self._gate.name_of(request.headers.get("authorization", "")[7:].strip()))
        try:
            await asyncio.to_thread(history.append_to, self._home, history.as_line(line))
        except OSError as error:
            raise Conflict(str(error)) from None
        return {"status": "Recorded"}

    async def _load(
        self, archive: Path, workers: int = 0, *, probe: bool = False, is_shadow: bool = False
    ) -> ServedRound:
        try:
            async with AsyncExitStack() as undo:
                served = await asyncio.to_thread(self._open_round, archive, is_shadow=is_shadow)  # which may copy it
                undo.push_async_callback(served.stop)
                await served.start(workers or served.config.workers)
                if probe:
                    reply = await served.answer(protocol.Request(json.dumps(served.record.interface.example).encode()))
                    check_answer(served.record, reply.status, reply.body)
                undo.pop_all()
        except (RoundserveError, OSError) as error:
            raise InternalError(str(error)) from None
        return served

    def _take_stand_in(self, name: str, *, is_shadow: bool) -> ServedRound:
        served = self._stand_in
        if served is None or (served.record.name, served.is_shadow) != (name, is_shadow):
            raise NotFound(f"no stand-in of {quoted(name)} is loaded{' as a shadow' * is_shadow}")
        self._stand_in = None
        return served

    async def _retire(self, replaced: ServedRound | None) -> None:
        if replaced:
            await replaced.drain(_REPLACED_BUILD_SECONDS)
            await replaced.stop()
            self._catalog.unlisted.remove(replaced)

    async def _drop(self) -> None:
        if served := self._stand_in:
            self._stand_in = None
            await served.stop()
            self._catalog.unlisted.remove(served)

    @contextmanager
    def _held(self, name: str) -> Iterator[None]:
        if name in self._changing:
            raise Conflict(f"{name} is being loaded or stopped; try again when that is done")
        self._changing.add(name)
        try:
            yield
        finally:
            self._changing.remove(name)

    async def _admit(self, request: Request) -> None:
        check_token(request, self._gate)
        if "origin" in request.headers:  # with auth off, any page that the operator visits could call this port
            raise Forbidden("the management API does not answer web pages")


async def _refuse_for_the_store(request: Request, error: Exception) -> Response:
    return await refuse(request, Conflict(str(error)))


async def _description(served: ServedRound) -> dict[str, Any]:
    workers = await served.workers()
    return {
        "modelName": served.task,
        "modelVersion": served.version,
        "modelUrl": served.archive.name,
        "digest": served.record.digest,
        "build": build_id(served.record, served.config),
        "runtime": "python",
        "minWorkers": len(workers),
        "maxWorkers": len(workers),
        "workers": [
            {"id": str(at), "status": "READY" if up else "LOADING", "pid": pid} for at, (up, pid) in enumerate(workers)
        ],
    }
