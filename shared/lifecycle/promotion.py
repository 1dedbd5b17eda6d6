"""Making a round current: first prove it wherever it will run, then record it, then switch."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ..client import message_of
from ..errors import ServerError
from ..project.address import Address
from ..project.store import Home, make_current
from ..server.torchserve.rounds import change
from ..terminal import say, working
from .offers import local_offer, one_at_a_time, remote_offer
from .proving import prepare, probe_in_process, record_choice, servers_for


def promote(
    home: Home,
    name: str,
    *,
    reload: bool = False,
    as_built: bool = False,
    digest: str | None = None,
    check: Callable[[Path], object] | None = None,
) -> tuple[list[Address], bool]:
    """Returns the servers that switched, and whether the choice was recorded. If a probe fails, nothing changes.

    `check` gets the very archive, before any server does, and raises to refuse it. A promotion ends the task's trial.
    """
    with (
        one_at_a_time(home),
        local_offer(home, name, as_built=as_built, digest=digest, check=check) as (offer, install),
    ):
        assert offer.archive
        servers, switches = servers_for(home, name.partition("/")[0]), []
        with ExitStack() as undo:
            for server in servers:
                switches.append(prepare(undo, server, offer, reload=reload or bool(digest)))
            if not servers:
                probe_in_process(offer.archive)
            install()
            is_recorded = record_choice(partial(make_current, home, name), servers)
            undo.pop_all()
        for server, switch in zip(servers, switches, strict=True):
            _switch(server, name, switch)
    return servers, is_recorded


def promote_remotely(
    server: Address,
    name: str,
    *,
    reload: bool = False,
    digest: str | None = None,
    check: Callable[[str | None], object] | None = None,
) -> bool:
    """Promote a round of the server's own store. Returns whether the server recorded the choice.

    `check` gets the digest of that store's archive, if the server tells it, and raises to refuse it.
    """
    offer = remote_offer(server, name, digest=digest, check=check)
    with ExitStack() as undo:
        switch = prepare(undo, server, offer, reload=reload or bool(digest))
        undo.pop_all()
    _switch(server, name, switch)
    status, reply = server.manage("PUT", f"store/{name}")
    if status != 200:
        say(message_of(reply) if offer.digest else "This server cannot record the choice; run promote on its machine.")
    return status == 200


def _switch(server: Address, name: str, put_in_place: Callable[[], None] | None) -> None:
    try:
        if put_in_place:
            with working(f"Switching {server.url} to the {name} that it has just loaded"):
                put_in_place()
        change(server, name, "PUT", f"models/{name}/set-default")
    except (ServerError, OSError) as error:
        raise ServerError(f"{name} was proved, but {server.url} did not switch; promote it again. {error}") from None
