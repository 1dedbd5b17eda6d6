"""The verdict on speed, on a simulated clock."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import ttest_rel

from shared.evaluate.compare import speed


def timed(monkeypatch, seed, ratio):
    """On a machine whose load drifts and now and then stalls a call, with rounds that start cold."""
    random, clock, calls = np.random.default_rng(seed), SimpleNamespace(now=0.0, load=0.0), [0, 0]

    def runner(side):
        def run(rows):
            calls[side] += 1
            clock.load += random.normal(0, 0.05)
            stall = 3 if random.random() < 0.03 else 1
            cost = 0.005 * len(rows) / ratio**side * np.exp(clock.load + random.normal(0, 0.1)) * stall
            clock.now += cost + (calls[side] == 1 and side)

        return run

    monkeypatch.setattr(speed, "time", SimpleNamespace(perf_counter=lambda: clock.now, sleep=lambda _: None))
    return speed.time_in_turns([runner(0), runner(1)], [None], 0.005)


@pytest.mark.parametrize(("ratio", "least", "most"), [(1, 0, 0.01), (2, 0.95, 1), (0.5, 0.95, 1)])
def test_only_a_true_difference_is_stated(monkeypatch, ratio, least, most):
    runs = [timed(monkeypatch, seed, ratio) for seed in range(300)]
    assert least <= np.mean([each.differ for each in runs]) <= most
    assert np.median([each.ratio for each in runs]) == pytest.approx(ratio, rel=0.03)


def test_the_interval_matches_scipy(monkeypatch):
    found = timed(monkeypatch, 0, 1.5)
    logs = [np.log([turn.seconds_a_row for turn in side]) for side in found.turns]
    assert found.interval == pytest.approx(np.exp(ttest_rel(*logs).confidence_interval(0.99)))
