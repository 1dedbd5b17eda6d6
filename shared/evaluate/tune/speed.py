"""How fast workers answer: a request alone, and many at once."""

import asyncio
import statistics
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from time import perf_counter
from typing import Self, TypeAlias

from ...archive.protocol import Request, Response
from ...client import message_of
from ...errors import ServerError

Answer: TypeAlias = Callable[[Request], Awaitable[Response]]

_TURNS = 3
_SHARE_ALONE = 1 / 3


@dataclass(frozen=True)
class Figure:
    median: float
    spread: float
    """From the lowest turn to the highest, as a share of the median."""

    @classmethod
    def of(cls, turns: Sequence[float]) -> Self:
        median = statistics.median(turns)
        return cls(median, (max(turns) - min(turns)) / median)


@dataclass(frozen=True)
class Speed:
    milliseconds_alone: Figure
    rows_a_second: Figure


async def measure(answer: Answer, requests: Sequence[Request], clients: int, seconds: float) -> Speed:
    """A turn to warm up, then `seconds` in all. The two kinds of turn alternate, so a slow spell shows as spread."""
    alone, loaded = [], []
    for _ in range(1 + _TURNS):
        waits, _ = await _turn(answer, requests, 1, seconds / _TURNS * _SHARE_ALONE)
        alone.append(1000 * statistics.median(waits))
        waits, elapsed = await _turn(answer, requests, clients, seconds / _TURNS * (1 - _SHARE_ALONE))
        loaded.append(len(waits) / elapsed)
    return Speed(Figure.of(alone[1:]), Figure.of(loaded[1:]))


async def _turn(answer: Answer, requests: Sequence[Request], clients: int, seconds: float) -> tuple[list[float], float]:
    """Each request's wait, and the time until the last was answered. Every turn starts at the same row."""
    waits: list[float] = []
    waiting, start = cycle(requests), perf_counter()

    async def client() -> None:
        for request in waiting:
            since = perf_counter()
            response = await answer(request)
            if response.status != 200:
                raise ServerError(f"answered {response.status} while it was timed: {message_of(response.body)}")
            waits.append(perf_counter() - since)
            if perf_counter() - start >= seconds:
                return

    await asyncio.gather(*(client() for _ in range(clients)))
    return waits, perf_counter() - start
