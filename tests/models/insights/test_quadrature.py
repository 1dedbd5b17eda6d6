"""The rules against paths whose integrals are known exactly: each token adds one sigmoid to the logit."""

import numpy as np
import pytest

from shared.models.insights.quadrature import FIRST_STEPS, adaptive, gauss_legendre


class Sigmoids:
    def __init__(self, heights, centres, widths):
        self.heights, self.centres, self.widths = map(np.array, (heights, centres, widths))
        self.exact = np.diff(self.heights * self._rise(np.array([0.0, 1.0])), axis=0)[0]
        self.sampled = []

    def _rise(self, alphas):
        return (1 + np.tanh((alphas[:, np.newaxis] - self.centres) / self.widths / 2)) / 2

    def __call__(self, alphas):
        self.sampled += alphas.tolist()
        rise = self._rise(alphas)
        return rise @ self.heights, self.heights * rise * (1 - rise) / self.widths


def relative_error(integral, path):
    return np.linalg.norm(integral.totals - path.exact) / np.linalg.norm(path.exact)


def test_a_gentle_path_takes_only_the_first_steps():
    path = Sigmoids([2, -1], [0.4, 0.6], [0.3, 0.2])
    integral = adaptive(path, 0.05, 128)
    assert integral.steps == FIRST_STEPS
    assert relative_error(integral, path) < 1e-3


def test_a_spike_that_fifty_fixed_steps_miss_is_found_with_fewer():
    path = Sigmoids([1, 3], [0.5, 0.437], [0.3, 0.002])
    assert gauss_legendre(path, path.exact.sum(), 50).delta > 0.2
    integral = adaptive(path, 0.05, 128)
    assert integral.steps < 40
    assert relative_error(integral, path) < 0.05


def test_errors_that_cancel_are_not_taken_for_convergence():
    path = Sigmoids([1, 2, -2], [0.5, 0.25, 0.75], [0.3, 0.005, 0.005])
    early = adaptive(path, 0.05, FIRST_STEPS)
    assert early.delta < 0.01 < 0.5 < relative_error(early, path)
    assert relative_error(adaptive(path, 0.05, 128), path) < 0.05


@pytest.mark.parametrize("tolerance", [0.05, 0.005])
def test_random_paths_end_within_tolerance_and_waste_no_gradient(tolerance):
    random = np.random.default_rng(0)
    for _ in range(50):
        path = Sigmoids(random.normal(size=6), random.uniform(size=6), 10 ** random.uniform(-2, -0.5, size=6))
        integral = adaptive(path, tolerance, 500)
        assert integral.delta == pytest.approx(abs(integral.totals.sum() / path.exact.sum() - 1))
        assert integral.delta <= tolerance
        assert relative_error(integral, path) < 2 * tolerance
        assert integral.steps == len(path.sampled) == len(set(path.sampled))
