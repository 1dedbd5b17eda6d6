"""Having a real answer from an offer, wherever it will run, before anything changes."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from ..archive.protocol import Request
from ..archive.record import Record
from ..errors import ConfigError, ServerError
from ..local.service import open_service
from ..project.address import Address
from ..project.secrets import ensure_key
from ..project.store import Home, StoredRound
from ..server.launch import check_answer, probe
from ..server.overrides import build_id, changed, changes_for
from ..server.torchserve import rounds as torchserve_rounds
from ..server.torchserve.limits import remark_on_recording
from ..server.torchserve.rounds import change
from ..terminal import say, working
from .offers import Offer


def servers_for(home: Home, task: str) -> list[Address]:
    """Every running server that has the task. If none has, the newest takes it on."""
    managed = []
    for server in Address.running(home):
        if server.management_url:
            managed.append(replace(server, store=str(home.archives)))
        else:
            say(f"{server.url} has no management API, so it changes only when it is restarted")
    return [server for server in managed if server.loaded(task)] or managed[:1]


def prepare(undo: ExitStack, server: Address, offer: Offer, *, reload: bool) -> Callable[[], None] | None:
    """Have the server's answer from the offer. `undo` takes back what that loaded, and the result puts it in place."""
    name, archive = offer.name, offer.archive
    is_front = server.manage("DELETE", "stand-in")[0] == 200  # FastAPI or Ray; a killed promotion may have left one
    if archive and not is_front:
        torchserve_rounds.clear_stand_ins(server)
        if server.is_recording:
            remark_on_recording(Record.load(archive))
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


def runs_another_build(server: Address, offer: Offer) -> bool:
    task, version = offer.name.split("/")
    description = server.loaded(task).get(version)
    return description is not None and _running_build(offer, description)[0] not in (None, offer.digest)


def _running_build(offer: Offer, description: dict[str, Any]) -> tuple[str | None, str | None]:
    if offer.archive and not description.get("digest"):
        return torchserve_rounds.running_build(description) or (None, None)
    return description.get("digest"), description.get("build")  # our own hosts say


def _compare_builds(server: Address, offer: Offer, description: dict[str, Any]) -> None:
    digest, build = _running_build(offer, description)
    if not digest:
        say(f"{server.url} does not tell which build of {offer.name} it runs; restart it if you have built since")
    elif digest != offer.digest:
        raise ServerError(f"{server.url} runs an older build of {offer.name}. Pass --reload to replace it.")
    elif offer.archive and build:
        record = Record.load(offer.archive)
        config = changed(StoredRound.of(offer.archive).config(), changes_for(server.overrides, record))
        if build != build_id(record, config):
            say(f"{server.url} runs {offer.name} with other code, workers or limits; --reload renews those")


def probe_in_process(archive: Path) -> bytes:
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
    return reply


def record_choice(write: Callable[[], None], servers: list[Address]) -> bool:
    """Whether it could be written. The servers of a read-only store take the choice all the same."""
    try:
        write()
    except ConfigError as error:
        if not servers:
            raise
        say(str(error))
        return False
    return True
