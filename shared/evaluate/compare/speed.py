"""Timing two rounds on the same rows, in turns, so that whatever else the machine does meets both alike."""

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple, TypeAlias

from ...pipelines.scorer import as_text
from ...tables.rows import Row

Runner: TypeAlias = Callable[[list[Row]], object]

CONFIDENCE = 0.99
SAME_SPEED = 1.05
"""Two copies of one model can differ steadily by a few percent, as by where their weights lie in memory."""
_MOST_TURNS, _FEWEST_TURNS, _PATIENCE_SECONDS = 16, 4, 15
_TURN_SECONDS, _MOST_IN_TURN = 0.1, 64
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 256, 5_000_000
_SETTLE_SECONDS = 0.05
"""A round's idle threads spin for a while, and would slow the round that is timed next."""


class Turn(NamedTuple):
    seconds_a_row: float
    seconds_alone: float


@dataclass(frozen=True)
class Speeds:
    turns: tuple[list[Turn], list[Turn]]
    """The baseline's and the candidate's. Those at the same place had the same rows."""

    def rows_a_second(self, side: int) -> float:
        return 1 / statistics.geometric_mean(each.seconds_a_row for each in self.turns[side])

    def milliseconds_alone(self, side: int) -> float:
        return 1000 * statistics.median(each.seconds_alone for each in self.turns[side])

    @property
    def ratio(self) -> float:
        """How many times as fast the candidate is."""
        return self.rows_a_second(1) / self.rows_a_second(0)

    @property
    def interval(self) -> tuple[float, float]:
        """Student's, over the logarithms of each turn's ratio."""
        from scipy.special import stdtrit  # slow to import

        logs = [math.log(a.seconds_a_row / b.seconds_a_row) for a, b in zip(*self.turns, strict=True)]
        reach = stdtrit(len(logs) - 1, (1 + CONFIDENCE) / 2) * statistics.stdev(logs) / math.sqrt(len(logs))
        return self.ratio * math.exp(-reach), self.ratio * math.exp(reach)

    @property
    def differ(self) -> bool:
        low, high = self.interval
        return low > SAME_SPEED or high < 1 / SAME_SPEED


class Sample:
    """Rows drawn evenly from a file of any length."""

    def __init__(self) -> None:
        self._rows: list[tuple[Row, int]] = []
        self._seen = self._characters = 0
        self._random = random.Random(0)

    def add(self, row: Row) -> None:
        self._seen += 1
        is_full = len(self._rows) >= _SAMPLE_ROWS or self._characters > _SAMPLE_CHARACTERS
        if is_full and self._random.randrange(self._seen) >= len(self._rows):
            return
        if is_full:
            self._characters -= self._rows.pop(self._random.randrange(len(self._rows)))[1]
        self._rows.append((row, sum(len(as_text(cell)) for cell in row.cells.values())))
        self._characters += self._rows[-1][1]

    def shuffled(self) -> list[Row]:
        return [row for row, _ in self._random.sample(self._rows, len(self._rows))]


def time_in_turns(runners: Sequence[Runner], rows: list[Row], seconds_a_row: float) -> Speeds:
    """`seconds_a_row` is roughly what the slower round takes, from which a turn gets its size."""
    size = max(1, min(_MOST_IN_TURN, round(_TURN_SECONDS / seconds_a_row)))
    supply, pause = cycle(rows), min(_SETTLE_SECONDS, size * seconds_a_row)
    warm_up = list(islice(supply, size))
    for runner in runners:
        runner(warm_up)
    speeds, since = Speeds(([], [])), time.perf_counter()
    for number in range(_MOST_TURNS):
        if number >= _FEWEST_TURNS and number % 2 == 0 and time.perf_counter() - since > _PATIENCE_SECONDS:
            break
        batch = list(islice(supply, size))
        for side in (1, 0) if number % 2 else (0, 1):  # so that neither always has the warmer cache
            time.sleep(pause)
            together = _seconds(runners[side], batch)
            alone = together if size == 1 else _seconds(runners[side], batch[:1])
            speeds.turns[side].append(Turn(together / size, alone))
    return speeds


def _seconds(runner: Runner, rows: list[Row]) -> float:
    since = time.perf_counter()
    runner(rows)
    return time.perf_counter() - since
