"""Making a round current: first prove it wherever it will run, then record it, then switch."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from filelock import FileLock

from ..archive.protocol import Request
from ..archive.record import Record
from ..client import message_of
from ..errors import ArchiveError, ConfigError, ServerError
from ..local.service import open_service
from ..project.address import Address
from ..project.project import Project
from ..project.secrets import ensure_key, ensure_secret
from ..project.store import Home, StoredRound, make_current
from ..server.launch import check_answer, probe
from ..server.overrides import build_id, changed, changes_for
from ..server.torchserve import rounds as torchserve_rounds
from ..server.torchserve.rounds import change
from ..terminal import printable, say, working


@dataclass(frozen=True)
class _Offer:
    """A build that is to become current."""

    name: str
    file: str
    """Relative to the store."""
    digest: str | None
    archive: Path | None = None
    """None if the store is on another machine."""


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

    `check` gets the very archive, before any server does, and raises to refuse it.
    """
    home.state.mkdir(0o700, parents=True, exist_ok=True)
    # Two at once could leave the files and a server disagreeing.
    with FileLock(home.state / "promote.lock"), ExitStack() as stack:
        archive, found = home.round(name).archive, None
        if isinstance(home, Project):
            from ..build.candidate import candidate  # a store's host may lack the tools that build

            if not os.access(folder := home.round(name).directory.parent, os.W_OK):
                raise ConfigError(f"{folder} is read-only, so it cannot record which round is current")
            ensure_secret()
            found = stack.enter_context(candidate(home.round(name), as_built=as_built, digest=digest))
            archive = found.archive
        if (record := Record.load(archive)).name != name:
            raise ArchiveError(f"{archive} holds {record.name}, not {name}; delete it")
        offer = _Offer(name, str(archive.relative_to(home.archives)), record.digest, archive)
        _require_digest(offer, digest)
        if check:
            check(archive)
        servers, switches = _servers_for(home, record.task), []
        with ExitStack() as undo:
            for server in servers:
                switches.append(_prepare(undo, server, offer, reload=reload or bool(digest)))
            if not servers:
                _probe_in_process(archive)
            if found:
                found.install()
            try:
                make_current(home, name)
                is_recorded = True
            except ConfigError as error:
                if not servers:
                    raise
                say(str(error))
                is_recorded = False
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
    rows = server.stored()
    offers = {each["round"]: _Offer(each["round"], each["file"], each.get("digest")) for each in rows or ()}
    if offers and name not in offers:
        raise ConfigError(f"the store of {server.url} has no {name}; it has {printable(', '.join(offers))}")
    offer = offers.get(name) or _Offer(name, f"{name.replace('/', '-')}.mar", None)
    if offers and not offer.digest:
        raise ArchiveError(f"{printable(offer.file)} in the store of {server.url} is damaged; copy it there again")
    _require_digest(offer, digest)
    if check:
        check(offer.digest)
    with ExitStack() as undo:
        switch = _prepare(undo, server, offer, reload=reload or bool(digest))
        undo.pop_all()
    _switch(server, name, switch)
    status, reply = server.manage("PUT", f"store/{name}")
    if status != 200:
        say(message_of(reply) if offers else "This server cannot record the choice; run promote on its machine.")
    return status == 200


def _require_digest(offer: _Offer, digest: str | None) -> None:
    if digest is not None and not (len(digest) >= 12 and (offer.digest or "").startswith(digest)):
        raise ConfigError(
            f"{offer.file} is not known to be the build {digest!r} (give 12 digits or more). "
            "Copy that build into the store in its place, or go back to it in its project."
        )


def _servers_for(home: Home, task: str) -> list[Address]:
    """Every running server that has the task. If none has, the newest takes it on."""
    managed = []
    for server in Address.running(home):
        if server.management_url:
            managed.append(replace(server, store=str(home.archives)))
        else:
            say(f"{server.url} has no management API, so it changes only when it is restarted")
    return [server for server in managed if server.loaded(task)] or managed[:1]


def _prepare(undo: ExitStack, server: Address, offer: _Offer, *, reload: bool) -> Callable[[], None] | None:
    """Have the server's answer from the offer. `undo` takes back what that loaded, and the result puts it in place."""
    name, archive = offer.name, offer.archive
    is_front = server.manage("DELETE", "stand-in")[0] == 200  # FastAPI or Ray; a killed promotion may have left one
    if archive and not is_front:
        torchserve_rounds.clear_stand_ins(server)
    task, version = name.split("/")
    description = server.loaded(task).get(version)
    if description and not reload:
        _compare_builds(server, offer, description)
        probe(server, name, archive)
        return None
    with working(f"Loading {name} on {server.url}"):
        if is_front:
            undo.callback(server.manage, "DELETE", "stand-in")
            change(server, name, "POST", f"stand-in?{urlencode({'url': offer.file})}")
            return partial(change, server, name, "PUT", f"stand-in/{name}")
        if description and (not archive or "digest" in description):
            cause = "was started by an older roundserve" if archive else "is reloaded only from its own machine"
            raise ServerError(f"{server.url} {cause}; restart it to load {name} anew")
        if description and archive:
            return torchserve_rounds.load_stand_in(undo, server, StoredRound.of(archive))
        url = offer.file
        if archive and server.store:
            url = torchserve_rounds.model_url(StoredRound.of(archive), server.store, server.overrides, server.scratch)
        torchserve_rounds.load(undo, server, name, url, archive)
    return None


def _switch(server: Address, name: str, put_in_place: Callable[[], None] | None) -> None:
    try:
        if put_in_place:
            with working(f"Switching {server.url} to the {name} that it has just loaded"):
                put_in_place()
        change(server, name, "PUT", f"models/{name}/set-default")
    except (ServerError, OSError) as error:
        raise ServerError(f"{name} was proved, but {server.url} did not switch; promote it again. {error}") from None


def _compare_builds(server: Address, offer: _Offer, description: dict[str, Any]) -> None:
    digest, build = description.get("digest"), description.get("build")  # our own hosts say
    if offer.archive and not digest:
        digest, build = torchserve_rounds.running_build(description) or (None, None)
    if not digest:
        say(f"{server.url} does not tell which build of {offer.name} it runs; restart it if you have built since")
    elif digest != offer.digest:
        raise ServerError(f"{server.url} runs an older build of {offer.name}. Pass --reload to replace it.")
    elif offer.archive and build:
        record = Record.load(offer.archive)
        config = changed(StoredRound.of(offer.archive).config(), changes_for(server.overrides, record))
        if build != build_id(record, config):
            say(f"{server.url} runs {offer.name} with other code, workers or limits; --reload renews those")


def _probe_in_process(archive: Path) -> None:
    record = Record.load(archive)
    ensure_key(record)
    with working(f"Probing {record.name} in this process"):
        if record.handler == "standard":
            (response,) = open_service(archive).answer([Request(json.dumps(record.interface.example).encode())])
            status, reply = response.status, response.body
        else:
            from ..build.trial import ask_handler

            ((status, reply),) = ask_handler(archive, [record.interface.example])
    check_answer(record, status, reply)
