"""95% confidence intervals."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from ...pipelines.activations import Doubles
from ...pipelines.metrics import Metrics, Outcome, as_arrays

RESAMPLES = 2000
_Z = 1.959964


def paired_differences(
    measure: Callable[[Doubles, Doubles], Metrics], pairs: Mapping[Outcome, int]
) -> dict[str, tuple[float, float]]:
    """For each metric, second round minus first, by the percentile bootstrap.

    A pair is a row's outcome in the first round, then in the second. Both are measured on the same resampled
    rows, so what they have in common cancels, and a small real difference shows.
    """
    outcomes, counts = as_arrays(dict(sorted(pairs.items())))
    first, second = np.hsplit(outcomes, 2)
    random = np.random.default_rng(0)  # the same file always gets the same report
    differences: dict[str, list[float]] = {}
    for _ in range(RESAMPLES):
        drawn = random.multinomial(int(counts.sum()), counts / counts.sum()).astype(np.float64)
        before, after = measure(first, drawn), measure(second, drawn)
        for name in before:
            differences.setdefault(name, []).append(after[name] - before[name])
    finite = {name: [each for each in values if not math.isnan(each)] for name, values in differences.items()}
    return {name: tuple(np.quantile(values or [math.nan], [0.025, 0.975]).tolist()) for name, values in finite.items()}


def wilson(hits: int, trials: int) -> tuple[float, float]:
    """For a share. Unlike the bootstrap, it stays honest when there are no hits at all."""
    centre = hits + _Z**2 / 2
    reach = _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4)
    return max(0.0, (centre - reach) / (trials + _Z**2)), min(1.0, (centre + reach) / (trials + _Z**2))
