"""Each scenario of `make soak`, briefly. The assertions are in the scenarios."""

import os
import sys

import pytest

from tests.support.servers import serving

from . import changes, limits, load, privacy, storage
from .rig import BACKENDS, build_rounds
from .traffic import Traffic

pytestmark = [pytest.mark.server, pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")]


@pytest.fixture(scope="module")
def models(module_project):
    return build_rounds(module_project)


@pytest.fixture(scope="module")
def traffic(models):
    return Traffic(models)


@pytest.fixture(scope="module", params=BACKENDS)
def server(request, module_project, models):
    with (
        serving(module_project, "sentiment", "embed", "--backend", request.param) as server,
        privacy.only_loopback(server),
    ):
        yield server


def test_mixed_load(server, traffic):
    load.mixed_load(server, traffic, requests=600, clients=32)


def test_overload_and_clients_that_hang_up(server, traffic):
    load.overload(server, traffic)


def test_limits_from_both_sides(server):
    limits.limits_from_both_sides(server)


def test_a_killed_worker(server, traffic):
    load.killed_workers(server, traffic, kills=1, clients=6)


@pytest.mark.parametrize("server", ["fastapi"], indirect=True)  # TorchServe takes two minutes to give up
def test_a_frozen_worker(server, traffic):
    changes.frozen_worker(server, traffic, "fastapi", clients=2)


def test_nothing_leaks(server, traffic, module_project):
    privacy.nothing_leaks(server, traffic, module_project)


@pytest.mark.skipif(os.geteuid() != 0 and not os.environ.get("CI"), reason="mounting a small disk needs root")
def test_a_full_disk(tmp_path, models):
    storage.full_disk(tmp_path, models["sentiment"])
