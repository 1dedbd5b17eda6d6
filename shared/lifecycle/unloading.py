"""Freeing the memory of a round that is no longer needed."""

from ..errors import ConfigError
from ..project.address import Address
from ..server.torchserve import rounds as torchserve_rounds
from ..terminal import working
from ..web.listening import DRAIN_SECONDS
from .journal import Place
from .offers import one_at_a_time


def unload(place: Place, servers: list[Address], name: str) -> list[Address]:
    """Returns the servers that had it. If one of them needs it, none gives it up."""
    if isinstance(place, Address):
        return _unload(servers, name)
    with one_at_a_time(place):
        return _unload(servers, name)


def _unload(servers: list[Address], name: str) -> list[Address]:
    task, version = name.split("/")
    for server in servers:
        if (trial := (server.trials() or {}).get(task)) and trial.candidate == version:
            raise ConfigError(f"{trial} on {server.url}. End that first: roundserve promote {task} --end-trial")
    having = {server.url: found for server in servers if (found := server.loaded(task).get(version))}
    if not (servers_with_it := [server for server in servers if server.url in having]):
        raise ConfigError(f"{name} is not loaded on {', '.join(each.url for each in servers)}; see `roundserve status`")
    for server in servers_with_it:
        if server.default(task) == version:
            raise ConfigError(f"{name} is current on {server.url}; promote another round of {task} first")
    for server in servers_with_it:
        with working(f"Letting {name} finish its requests on {server.url}"):
            if server.trials() is None:  # TorchServe would cut them off
                torchserve_rounds.drain(server, name, DRAIN_SECONDS)
            torchserve_rounds.remove(server, name, having[server.url])
    return servers_with_it
