"""Choosing ports for TorchServe's workers. tests/hosts starts a real one on them."""

import socket
import sys

import pytest

from shared.errors import ServerError
from shared.project.properties import STORE_DEFAULTS
from shared.server.torchserve import worker_ports
from shared.server.torchserve.worker_ports import with_worker_ports
from tests.support.servers import free_ports


def test_a_block_is_passed_over_if_any_port_of_it_is_spoken_for(monkeypatch):
    first = free_ports(12)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(worker_ports, "_BLOCKS", range(first, first + 12, 3))
    properties = STORE_DEFAULTS | {"grpc_inference_port": str(first + 1)}
    with socket.create_server(("127.0.0.1", first + 5)):
        with with_worker_ports(properties) as one, with_worker_ports(properties) as two:
            assert [int(each["initial_worker_port"]) - first for each in (one, two)] == [7, 10]
            with pytest.raises(ServerError, match="set initial_worker_port"), with_worker_ports(properties):
                pass
        with with_worker_ports(properties) as again:
            assert again == one


@pytest.mark.parametrize(("platform", "own"), [("linux", {}), ("darwin", {"initial_worker_port": "9550"})])
def test_none_is_chosen_with_unix_sockets_or_the_users_own_setting(monkeypatch, platform, own):
    monkeypatch.setattr(sys, "platform", platform)
    with with_worker_ports(STORE_DEFAULTS | own) as properties:
        assert properties == STORE_DEFAULTS | own
