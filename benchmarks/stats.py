"""The arithmetic behind the figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Turn:
    """One contender's timed turn. `answers` has a row for each of `texts`; times are in seconds."""

    texts: list[str]
    answers: Array
    latencies: list[float]
    seconds: float


def percentile(values: Sequence[float], percent: float) -> float:
    """Nearest rank, so the result is a time that a request really took."""
    return sorted(values)[max(0, math.ceil(len(values) * percent / 100) - 1)]


def latency_ms(turns: Sequence[Turn], percent: float) -> float:
    return 1000 * percentile([latency for turn in turns for latency in turn.latencies], percent)


def throughput(turns: Sequence[Turn]) -> float:
    """All texts over all the time. A mean of the turns' rates would flatter an uneven contender."""
    return sum(len(turn.texts) for turn in turns) / sum(turn.seconds for turn in turns)


def spread_of(turns: Sequence[Turn]) -> float | None:
    """Two standard errors of the turns' mean rate, as a share of it. Under 7%, two runs should agree within a tenth."""
    rates = [throughput([turn]) for turn in turns]
    return 2 * stdev(rates) / math.sqrt(len(rates)) / fmean(rates) if len(rates) > 1 else None


def cosines(left: Array, right: Array) -> Array:
    """The cosine of each pair of rows; 0 where either is all zeros."""
    norms = np.linalg.norm(left, axis=-1) * np.linalg.norm(right, axis=-1)
    return np.asarray((left * right).sum(axis=-1) / np.where(norms == 0, 1, norms))


def drifts(left: Array, right: Array) -> Array:
    """The largest difference within each pair of rows."""
    return np.asarray(np.abs(left - right).max(axis=-1))


def encoder_operations(tokens: int, *, layers: int, width: int, inner: int, first_token_only: bool) -> int:
    """The operations in the matrix products that one unpadded text needs; a multiply-add is two.

    A head that reads only the first token needs nothing else from the last layer but keys and values.
    That saving is left out of the count, so a contender gets no credit for work that it skips.
    """

    def layer(queries: int) -> int:
        keys_and_values = tokens * 2 * width * width
        query_and_output = queries * 2 * width * width
        attention = queries * 2 * tokens * width
        feed_forward = queries * 2 * width * inner
        return 2 * (keys_and_values + query_and_output + attention + feed_forward)

    return (layers - 1) * layer(tokens) + layer(1 if first_token_only else tokens)
