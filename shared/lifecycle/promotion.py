"""Making a round current: first prove it wherever it will run, then record it, then switch."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from ..client import message_of
from ..errors import ConfigError, ServerError
from ..project.address import Address
from ..project.contract import Contract
from ..project.store import Home, Store, make_current
from ..server.torchserve.rounds import change
from ..terminal import say, working
from .baselines import baselines_of, contract_of, contract_on, default_on
from .journal import Intent, recorded
from .offers import Offer, local_offer, one_at_a_time, remote_offer
from .proving import prepare, probe_in_process, record_choice, runs_another_build, servers_for


def promote(home: Home, name: str, **options: Any) -> tuple[list[Address], bool]:
    with one_at_a_time(home):
        return promote_while_locked(home, name, **options)


def promote_while_locked(
    home: Home, name: str, *, intent: Intent, reload: bool = False, as_built: bool = False, digest: str | None = None
) -> tuple[list[Address], bool]:
    """Returns the servers that switched, and whether the choice was recorded. If a check fails, nothing changes.

    A promotion ends the task's trial.
    """
    task = name.partition("/")[0]
    baselines = baselines_of(home, servers_for(home, task), name)
    with local_offer(home, name, as_built=as_built, digest=digest) as (offer, install), ExitStack() as recording:
        assert offer.archive
        _require_replaced_build(intent, offer.digest)
        event = intent.event("promote", contract_of(offer.archive, baselines), baselines)
        event = intent.gated(event, offer.archive)
        servers, switches = servers_for(home, task), []  # one may have started during a build
        with ExitStack() as undo:
            for server in servers:
                switches.append(
                    prepare(undo, server, offer, reload=reload or _is_wanted_anew(server, offer, intent, digest))
                )
            if not servers:
                say(f"No server of this {'store' if isinstance(home, Store) else 'project'} is running")
                probe_in_process(offer.archive)
            recording.enter_context(recorded(home, event))
            install()
            is_recorded = record_choice(partial(make_current, home, name), servers)
            undo.pop_all()
        for server, switch in zip(servers, switches, strict=True):
            _switch(server, name, switch)
    return servers, is_recorded


def promote_remotely(
    server: Address, name: str, *, intent: Intent, reload: bool = False, digest: str | None = None
) -> bool:
    """Promote a round of the server's own store. Returns whether the server recorded the choice."""
    offer = remote_offer(server, name, digest=digest)
    _require_replaced_build(intent, offer.digest)
    current = default_on(server, name.partition("/")[0])
    with ExitStack() as recording:
        with ExitStack() as undo:
            switch = prepare(undo, server, offer, reload=reload or _is_wanted_anew(server, offer, intent, digest))
            contract = contract_on(server, name, stand_in=True)  # only the server can tell, once it has loaded it
            _require_replaced_build(intent, contract.digest)
            event = intent.gated(intent.event("promote", contract, [current] if current else []), offer.digest)
            recording.enter_context(recorded(server, event))
            undo.pop_all()
        _switch(server, name, switch)
        status, reply = server.manage("PUT", f"store/{name}")
    if status != 200:
        say(message_of(reply) if offer.digest else "This server cannot record the choice; run promote on its machine.")
    return status == 200


def _is_wanted_anew(server: Address, offer: Offer, intent: Intent, digest: str | None) -> bool:
    """A rollback loads nothing if the build is still there."""
    return runs_another_build(server, offer) if intent.undoes else bool(digest)


def _require_replaced_build(intent: Intent, digest: str | None) -> None:
    wanted: Contract | None = intent.undoes.replaced if intent.undoes else None
    if wanted and wanted.digest and digest and digest != wanted.digest:
        raise ConfigError(
            f"the build to go back to, {wanted}, is no longer among the archives; that round is now {digest[:12]}. "
            f"Copy the old archive back, or take this one with `roundserve promote {wanted.name} --reload`."
        )


def _switch(server: Address, name: str, put_in_place: Callable[[], None] | None) -> None:
    try:
        if put_in_place:
            with working(f"Switching {server.url} to the {name} that it has just loaded"):
                put_in_place()
        change(server, name, "PUT", f"models/{name}/set-default")
    except (ServerError, OSError) as error:
        raise ServerError(f"{name} was proved, but {server.url} did not switch; promote it again. {error}") from None
