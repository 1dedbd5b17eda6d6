"""An archive in the worker processes that the FastAPI host runs, asked with no HTTP in between."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from ...archive.protocol import Request, Response
from ...archive.unpacking import scratch_directory
from ...errors import ServerError
from ...project.store import Store
from ...server.asgi.catalog import ServedRound
from ...server.asgi.metrics import Metrics
from ...server.asgi.pool import Pool
from ...server.launch import Launch

_UNBOUNDED = 2**30
_LOOK_SECONDS = 0.25
_MOST_LOOKS = 240


def layouts(cpus: int) -> list[int]:
    """Numbers of workers, from one with all the CPUs to one for each, halving the threads at each step."""
    return [cpus // (cpus >> halvings) for halvings in range(cpus.bit_length())]


def check_room(archive: Path, count: int, bytes_each: int) -> None:
    """Tuning must not take the machine down. Each worker holds the model in memory, and unpacks it on disk."""
    needs = {
        "memory": (count * bytes_each, psutil.virtual_memory().available),
        "disk": ((count + 1) * archive.stat().st_size, shutil.disk_usage(tempfile.gettempdir()).free),
    }
    for name, (needed, free) in needs.items():
        if needed > free:
            raise ServerError(f"needs about {needed / 1e6:,.0f} MB of {name}, and {free / 1e6:,.0f} MB is free")


class Workers:
    def __init__(self, pool: ServedRound, pids: Sequence[int]) -> None:
        self.answer = pool.answer
        self._processes = [psutil.Process(pid) for pid in pids]

    async def answer_all(self, requests: Sequence[Request], clients: int) -> list[Response]:
        responses: dict[int, Response] = {}
        waiting = enumerate(requests)

        async def client() -> None:
            for index, request in waiting:
                responses[index] = await self.answer(request)

        await asyncio.gather(*(client() for _ in range(clients)))
        return [responses[index] for index in range(len(requests))]

    def memory(self) -> int:
        """The resident bytes of the largest."""
        return max(each.memory_info().rss for each in self._processes)

    async def settle(self, request: Request) -> None:
        """Give each a first request, and wait until they rest. What that makes them load would slow the first turns."""
        await asyncio.gather(*(self.answer(request) for _ in self._processes))  # each goes to the least busy
        for _ in range(_MOST_LOOKS):
            before = self._cpu_seconds()
            await asyncio.sleep(_LOOK_SECONDS)
            if self._cpu_seconds() - before < _LOOK_SECONDS / 10 * len(self._processes):
                return

    def _cpu_seconds(self) -> float:
        return sum(times.user + times.system for times in (each.cpu_times() for each in self._processes))


@asynccontextmanager
async def running(archive: Path, count: int) -> AsyncIterator[Workers]:
    with scratch_directory() as scratch:
        folder = Path(scratch)
        launch = Launch(Store.at(archive.parent), {}, auth=False, overrides={}, directory=folder)
        pool = Pool(archive, _UNBOUNDED, Metrics(), folder, launch)
        try:
            await pool.start(count)
            yield Workers(pool, [pid for _, pid in await pool.workers() if pid])
        except psutil.NoSuchProcess:
            raise ServerError("a worker died, as when memory runs out") from None
        except ServerError as error:  # the log goes with the folder
            raise ServerError(str(error).removesuffix(f". The whole log is {launch.log}")) from None
        finally:
            await pool.stop()
