"""The part of TorchServe's management API that `promote` uses, with TorchServe's replies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request

from ....archive import Record
from ....errors import ArchiveError, BadRequest, Forbidden, InternalError, NotFound, RoundserveError
from ....fields import quoted
from .catalog import Catalog, Served
from .web import Conflict, check_token, new_app


class Management:
    def __init__(self, catalog: Catalog, store: Path, open_round: Callable[[Path], Served], token: str | None) -> None:
        self._catalog, self._store, self._open_round, self._token = catalog, store, open_round, token
        self._changing: set[str] = set()

    def app(self) -> FastAPI:
        app = new_app(dependencies=[Depends(self._admit)])
        app.get("/models/{task}")(self.describe)
        app.get("/models/{task}/{version}")(self.describe)
        app.post("/models")(self.register)
        app.put("/models/{task}/{version}/set-default")(self.set_default)
        app.delete("/models/{task}/{version}")(self.unregister)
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
        if name in self._changing:
            raise Conflict(f"{name} is being loaded or stopped; try again when that is done")
        if any(each.version == version for each in self._catalog.versions(task)):
            raise Conflict(f"Model version {version} is already registered for model {task}")
        try:
            with self._held(name):
                workers = await self._load(archive, initial_workers)
        except (RoundserveError, OSError) as error:
            raise InternalError(str(error)) from None
        return {"status": f'Model "{task}" Version: {version} registered with {workers} initial workers'}

    async def set_default(self, task: str, version: str) -> dict[str, str]:
        self._catalog.make_default(self._catalog.find(task, version))
        return {"status": f'Default version successfully updated for model "{task}" to "{version}"'}

    async def unregister(self, task: str, version: str) -> dict[str, str]:
        served = self._catalog.find(task, version)
        if served is self._catalog.find(task) and len(self._catalog.versions(task)) > 1:
            raise Forbidden(f"Cannot remove default version for model {task}; make another the default first")
        self._catalog.remove(served)
        # On Ray, a successor would have the same application, and this stop would delete it.
        with self._held(served.record.name):
            try:
                await served.drain()
            finally:
                await served.stop()
        return {"status": f'Model "{task}" unregistered'}

    @contextmanager
    def _held(self, name: str) -> Iterator[None]:
        self._changing.add(name)
        try:
            yield
        finally:
            self._changing.remove(name)

    async def _load(self, archive: Path, workers: int) -> int:
        served = self._open_round(archive)
        workers = workers or served.config.workers
        try:
            await served.start(workers)
        except BaseException:
            await served.stop()
            raise
        self._catalog.add(served)
        return workers

    async def _admit(self, request: Request) -> None:
        check_token(request, self._token)
        if "origin" in request.headers:  # with auth off, any page that the operator visits could call this port
            raise Forbidden("the management API does not answer web pages")


async def _description(served: Served) -> dict[str, Any]:
    workers = await served.workers()
    return {
        "modelName": served.task,
        "modelVersion": served.version,
        "modelUrl": served.archive.name,
        "digest": served.record.digest,
        "runtime": "python",
        "minWorkers": len(workers),
        "maxWorkers": len(workers),
        "workers": [
            {"id": each.id, "status": "READY" if each.ready else "LOADING", "pid": each.pid} for each in workers
        ],
    }
