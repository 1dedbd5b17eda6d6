"""The Ray Serve host. Nothing here starts Ray outside a network namespace."""

import pytest

from shared.errors import ConfigError, ServerError
from shared.server.asgi.watchdog import Watchdog
from shared.server.ray.cluster import Scale, check_address
from shared.server.ray.progress import Progress
from tests.support.servers import free_ports

from .namespaces import run_isolated

VARIABLES = ("MIN_REPLICAS", "MAX_REPLICAS", "NUM_CPUS", "NUM_GPUS")


@pytest.mark.server
@pytest.mark.parametrize("case", ["private_cluster or read_only_store", "two_nodes"])
def test_in_namespaces(case):
    run_isolated("tests/server/ray_cases.py", "-k", case)


@pytest.mark.server
def test_the_wire_contract_holds():
    # The client libraries meet the FastAPI frontend, which Ray shares. The tests of receipts need no host.
    left_out = [f"--ignore=tests/conformance/test_{name}.py" for name in ("clients", "receipts")]
    run_isolated("tests/conformance", *left_out, CONFORMANCE_HOSTS="ray")


@pytest.fixture
def scale(monkeypatch):
    def read(**variables):
        for name in VARIABLES:
            monkeypatch.setenv(name, variables.get(name, ""))
        return Scale.from_environment()

    return read


def test_replicas_follow_the_variables_and_else_the_rounds_workers(scale):
    assert scale().replicas(3) == (3, 3)
    assert scale(MAX_REPLICAS="8").replicas(3) == (3, 8)
    assert scale(MAX_REPLICAS="2").replicas(3) == (2, 2)
    assert scale(MIN_REPLICAS="5").replicas(3) == (5, 5)
    assert scale(NUM_GPUS="0.5").gpus == 0.5


@pytest.mark.parametrize(
    "variables",
    [
        {"MIN_REPLICAS": "0"},
        {"MAX_REPLICAS": "many"},
        {"MIN_REPLICAS": "3", "MAX_REPLICAS": "2"},
        {"NUM_GPUS": "1.5"},
        {"NUM_GPUS": "nan"},
        {"NUM_CPUS": "-1"},
    ],
    ids=str,
)
def test_a_bad_variable_is_named(scale, variables):
    with pytest.raises(ConfigError, match=next(iter(variables))):
        scale(**variables)


def test_a_replica_is_stuck_when_a_batch_or_a_request_never_ends():
    watchdog = Watchdog(progress := Progress(), 4)

    def causes(seconds):
        return [cause for _ in range(seconds) if (cause := watchdog.tick())]

    assert not causes(200)  # idle
    for _ in range(100):  # busy, with no pause between batches
        with progress.request(), progress.batch():
            assert not causes(3)
    with progress.request():
        assert not causes(120)
        assert causes(1) == ["it has spent 120 s on one request"]
    with progress.batch():
        assert causes(5) == ["it has not answered for 4 s, which is default_response_timeout"]


def test_a_wrong_address_fails_at_once():
    for address in ("localhost", "ray://localhost:10001", "localhost:port"):
        with pytest.raises(ConfigError, match="HOST:PORT"):
            check_address(address)
    with pytest.raises(ServerError, match="no Ray cluster answers"):
        check_address(f"127.0.0.1:{free_ports(1)}")
